add_bundled_plugin(torchscript TORCH SOURCES torchscript.cpp LIBRARIES trainhost_own_model
  PROVIDES model_file:*.pt model_file:*.pth model_file:*.ts model_file:*.torchscript model:torchscript)
