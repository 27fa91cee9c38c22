pytest_plugins = ["harness.plugin", "disks"]
