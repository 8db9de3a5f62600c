"""What `import torchvision` finds in a process that descends from `rushlight run`."""

from rushlight.compat._aliases import take_over

take_over("torchvision")
