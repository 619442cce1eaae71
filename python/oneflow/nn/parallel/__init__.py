"""Training one model in several processes."""

from oneflow.nn.parallel.distributed import DistributedDataParallel as DistributedDataParallel
