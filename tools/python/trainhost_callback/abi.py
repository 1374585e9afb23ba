"""The part of plugin.h and ext/*.h that this package uses, under their names without the prefix."""

import ctypes
from ctypes import CFUNCTYPE, POINTER
from ctypes import c_char_p as text
from ctypes import c_double as double
from ctypes import c_int32 as int32
from ctypes import c_int64 as int64
from ctypes import c_uint32 as uint32
from ctypes import c_uint64 as uint64
from ctypes import c_void_p as pointer
from typing import Any

ABI_MAJOR, ABI_MINOR = 1, 1
OK, ERROR, INVALID_INPUT, NOT_FOUND = range(4)
TYPE_ANY, TYPE_BOOL, TYPE_INT, TYPE_FLOAT, TYPE_STRING, TYPE_LIST, TYPE_OBJECT = range(7)
OPTION_REQUIRED, OPTION_SECRET, OPTION_PATH = 1, 2, 4
METRIC_FLOAT, METRIC_INT = range(2)
LOG, EVALUATE, SAVE, STOP_EPOCH, STOP_TRAINING, SKIP_UPDATE, DETACH = (1 << bit for bit in range(7))
LEVEL_DEBUG, LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR = range(4)
PLUGIN_UNFREEZES = 1 << 4
WRITE, READ_ON_CPU = 1, 2
GROUP_DECAY, GROUP_NO_DECAY = range(2)
MEDIA_TEXT = 0
EXT_CONSOLE = b"trainhost.console/1"
EXT_INFERENCE = b"trainhost.inference/1"
EXT_MEDIA = b"trainhost.media/1"
EXT_RUN = b"trainhost.run/1"
EXT_STATE = b"trainhost.state/1"
EXT_TENSORS = b"trainhost.tensors/1"
EXT_TRAINING = b"trainhost.training/1"

# In the order of their numbers.
EVENTS = (
    *("init_end", "train_begin", "epoch_begin", "step_begin", "substep_end", "gradients_ready"),
    *("pre_optimizer_step", "optimizer_step", "step_end", "epoch_end", "log", "evaluate_begin"),
    *("prediction_step", "evaluate", "predict", "save", "train_end", "exit"),
)


def struct(name: str, /, **fields: Any) -> Any:
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


def sized(name: str, /, **fields: Any) -> Any:
    return struct(f"trainhost_{name}", struct_size=uint32, **fields)


def extension(name: str, /, **functions: Any) -> Any:
    return sized(f"{name}_ext", reserved=uint32, **functions)


def new(kind: Any, /, **fields: Any) -> Any:
    """A struct with its struct_size set."""
    last = getattr(kind, kind._fields_[-1][0])
    return kind(struct_size=last.offset + last.size, **fields)


def returns(result: Any, *arguments: Any) -> Any:
    """A function whose first argument is the host or the instance."""
    return CFUNCTYPE(result, pointer, *arguments)


def status(*arguments: Any) -> Any:
    return returns(int32, *arguments)


Device = struct("DLDevice", device_type=int32, device_id=int32)
DataType = struct("DLDataType", code=ctypes.c_uint8, bits=ctypes.c_uint8, lanes=ctypes.c_uint16)
Tensor = struct(
    "DLTensor",
    data=pointer,
    device=Device,
    ndim=int32,
    dtype=DataType,
    shape=POINTER(int64),
    strides=POINTER(int64),
    byte_offset=uint64,
)

Value = sized(
    "value", type=uint32, integer=int64, number=double, text=text, json=text, key=text, items=pointer, item_count=uint64
)
Option = sized("option", type=uint32, name=text, default_value=text, help=text, choices=text, flags=uint32)
Metric = sized("metric", kind=uint32, name=text, value=double, histogram=pointer)
State = sized(
    "state",
    rank=int32,
    local_rank=int32,
    world_size=int32,
    global_step=int64,
    max_steps=int64,
    resumed_step=int64,
    epoch=double,
    num_train_epochs=int64,
    logging_steps=int64,
    eval_steps=int64,
    save_steps=int64,
    num_samples_seen=int64,
    num_input_tokens_seen=int64,
    loss=double,
    loss_scale=double,
    best_metric=double,
    best_global_step=int64,
)
Event = sized(
    "event",
    type=uint32,
    name=text,
    state=POINTER(State),
    metrics=POINTER(POINTER(Metric)),
    metric_count=uint64,
    metric_prefix=text,
    batch_index=int64,
    batch_count=int64,
    checkpoint_dir=text,
    exit_message=text,
    exit_reason=uint32,
    exit_code=int32,
)
Control = sized("control", request=uint32, veto=uint32)
Handler = status(POINTER(Event), POINTER(Control))
Callbacks = sized("callbacks", reserved=uint32, **{f"on_{event}": Handler for event in EVENTS})
Host = sized(
    "host",
    abi_major=uint32,
    abi_minor=uint32,
    reserved=uint32,
    host_data=pointer,
    version=text,
    instance_name=text,
    state=POINTER(State),
    get_extension=returns(pointer, text),
    option=returns(POINTER(Value), text),
    argument=returns(POINTER(Value), text),
    model_config=returns(POINTER(Value)),
    log=returns(None, uint32, text),
    set_error=returns(None, text),
    request_stop=pointer,
    add_metric=status(text, double),
    add_histogram=pointer,
    latest_metric=pointer,
    ignore_event=status(uint32),
)
Create = status(POINTER(pointer))
Destroy = returns(None)
GetExtension = CFUNCTYPE(pointer, text)
Plugin = sized(
    "plugin",
    abi_major=uint32,
    abi_minor=uint32,
    required_host_minor=uint32,
    id=text,
    version=text,
    description=text,
    options=POINTER(POINTER(Option)),
    provides=text,
    metrics=text,
    create=Create,
    destroy=Destroy,
    callbacks=POINTER(Callbacks),
    get_extension=GetExtension,
    flags=uint32,
)

Writer = sized("writer", reserved=uint32, host_data=pointer, write=status(text, uint64))
Save = status(POINTER(Writer))
Load = status(uint32, pointer, uint64)
StateExt = sized("state_ext", format_version=uint32, save=Save, load=Load)

ConsoleExt = extension("console", width=pointer, has_color=pointer, set_status=pointer, print=returns(None, text))

ParameterInfo = sized("parameter_info", trainable=uint32, name=text, element_count=int64)
TensorsExt = extension(
    "tensors",
    parameter=returns(POINTER(ParameterInfo), uint64),
    weights=status(text, uint32, POINTER(Tensor)),
    gradient=status(text, uint32, POINTER(Tensor)),
    predictions=pointer,
    labels=pointer,
    learning_rate=status(POINTER(double)),
)

GroupInfo = sized("group_info", reserved=uint32, learning_rate=double, scale=double)
TrainingExt = extension(
    "training",
    set_trainable=status(text, uint32),
    group_of=status(text, POINTER(uint32)),
    set_group=pointer,
    group_info=status(uint32, POINTER(GroupInfo)),
    scale_group_rate=status(uint32, double),
    override_group_rate=status(uint32, double),
)

Column = sized("column", reserved=uint32, name=text, tensor=POINTER(Tensor))
RunExt = extension("run", batch=pointer, log_history=status(POINTER(text)))

ForwardResult = sized("forward_result", reserved=uint32, predictions=POINTER(Tensor), loss=double)
InferenceExt = extension(
    "inference",
    forward=status(POINTER(POINTER(Column)), uint64, POINTER(ForwardResult)),
    encode=pointer,
    decode=pointer,
    generate=status(POINTER(int64), uint64, text, POINTER(POINTER(int64)), POINTER(uint64)),
)

Media = sized("media", kind=uint32, name=text, text=text, image=pointer, table=pointer)
MediaExt = extension("media", add=status(POINTER(Media)))
