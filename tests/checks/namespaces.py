#!/usr/bin/env python3
"""Two ranks in two network namespaces, over TCP, must give the run of two ranks on one machine.

It needs root and Debian's iproute2. The namespaces are joined to each other and to nothing else.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import TOOLCHAIN, Trainhost, wait_until
from scripts import BUSY_LM, assert_same_run, mpirun

ADDRESSES = ["10.213.0.1", "10.213.0.2"]
NAMESPACES = [f"trainhost-{os.getpid()}-{index}" for index in range(2)]

# Stands in for ssh. Each side gets its own host name and /dev/shm, as another machine would have.
REMOTE_SHELL = f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1
shift
case $host in {ADDRESSES[0]}) space={NAMESPACES[0]} ;; *) space={NAMESPACES[1]} ;; esac
exec ip netns exec "$space" unshare --uts --ipc --mount sh -c "hostname $space; mount -t tmpfs shm /dev/shm; $*"
"""


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


def link_fact(namespace: str, name: str) -> str:
    command = ["ip", "netns", "exec", namespace, "cat", f"/sys/class/net/wire/{name}"]
    return subprocess.check_output(command, text=True).strip()


def compare(folder: Path) -> None:
    trainhost = Trainhost(folder)
    shell = folder / "remote-shell"
    shell.write_text(REMOTE_SHELL)
    shell.chmod(0o755)
    launcher = ["ip", "netns", "exec", NAMESPACES[0], TOOLCHAIN / "mpirun", "-launcher", "rsh", "-launcher-exec", shell]
    launcher += ["-iface", "wire", "-hosts", ",".join(ADDRESSES), "-n", "2"]
    apart = trainhost.run(
        BUSY_LM,
        out="apart",
        launcher=launcher,
        env={"FI_PROVIDER": "tcp", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "wire"},
        ddp_timeout=60,
    )
    assert_same_run(apart, trainhost.run(BUSY_LM, out="together", launcher=mpirun(2)))

    gradients = len(apart.weights) * apart.state["global_step"]
    received = int(link_fact(NAMESPACES[1], "statistics/rx_bytes"))
    if received < 0.9 * gradients:
        sys.exit(f"only {received} bytes crossed the link, so the gradients went some other way")
    print(f"the same weights and logs, bit for bit; {received / 1e6:.1f} MB crossed the link each way")


def main() -> None:
    try:
        for namespace in NAMESPACES:
            ip("netns", "add", namespace)
        ip("-n", NAMESPACES[0], "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", NAMESPACES[1])
        for namespace, address in zip(NAMESPACES, ADDRESSES, strict=True):
            ip("-n", namespace, "address", "add", f"{address}/30", "dev", "wire")
            for device in ("lo", "wire"):
                ip("-n", namespace, "link", "set", device, "up")
        wait_until(lambda: all(link_fact(namespace, "operstate") == "up" for namespace in NAMESPACES), 20)
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder))
    finally:
        for namespace in NAMESPACES:
            subprocess.run(["ip", "netns", "delete", namespace], check=False)


if __name__ == "__main__":
    main()
