"""What `import torch` finds in a process that descends from `rushlight run`."""

from rushlight.compat._aliases import stand_in

stand_in("torch")
