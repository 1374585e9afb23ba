# trainhost sft --config examples/chat.yaml
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
train_file: data/tickets.jsonl
output_dir: runs/chat

use_peft: true
lora_target_modules: all-linear
assistant_only_loss: true

learning_rate: 1e-3
per_device_train_batch_size: 4
num_train_epochs: 3
eval_strategy: epoch
