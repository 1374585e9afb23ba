"""The `logs` and `metrics` of an event, the log history, and what a callback adds to them."""

import numbers
from typing import Any

from trainhost_callback import abi
from trainhost_callback.host import Host, to_bytes

Record = dict[str, Any]
IN_EVERY_RECORD = {"epoch", "num_input_tokens_seen"}


def read_record(event: Any) -> Record:
    metrics = (event.metrics[index].contents for index in range(event.metric_count))
    return {
        each.name.decode(): int(each.value) if each.kind == abi.METRIC_INT else each.value
        for each in metrics
        if each.kind in (abi.METRIC_FLOAT, abi.METRIC_INT)
    }


def as_number(value: Any) -> float | None:
    is_one_element = all(size == 1 for size in getattr(value, "shape", [0]))
    if isinstance(value, numbers.Real) or is_one_element:
        return float(value.item() if is_one_element else value)
    return None


class Records:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.own_names: set[str] = set()  # with the prefixes that the host may give them
        self.added_to_evaluation: Record = {}

    def is_echo(self, record: Record) -> bool:
        """The host logs what a callback has added in a further record, which Trainer does not have."""
        return record.keys() <= self.own_names | IN_EVERY_RECORD

    def send_additions(self, given: Record, left: Record, prefix: str) -> Record:
        added = {name: value for name, value in left.items() if name not in given and name != "step"}
        for name, value in added.items():
            self.send(str(name), value)
            self.own_names |= {name, f"{prefix}_{name}"}
        for name in given.keys() & left.keys():
            if left[name] is not given[name] and as_number(left[name]) != given[name]:
                self.host.warn_once(f"changing {name} in a record has no effect on the log. Add a new name instead")
        return added

    def send(self, name: str, value: Any) -> None:
        if isinstance(value, str):
            media = abi.new(abi.Media, kind=abi.MEDIA_TEXT, name=to_bytes(name), text=self.host.public(value))
            status = self.host.media.add(media)
        elif (number := as_number(value)) is not None:
            status = self.host.core.add_metric(to_bytes(name), number)
        else:
            self.host.warn_once(f"{name} is not logged: it is a {type(value).__name__}, and no number or text")
            return
        if status != abi.OK:
            self.host.warn_once(f"{name} is not logged: the loop or another plugin has that name. Choose another")
