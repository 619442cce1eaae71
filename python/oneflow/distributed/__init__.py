"""Communication between the processes of a job, with PyTorch's API. See docs/distributed.md."""

from oneflow import _C
from oneflow.distributed._collectives import ReduceOp as ReduceOp
from oneflow.distributed._collectives import all_gather as all_gather
from oneflow.distributed._collectives import all_gather_into_tensor as all_gather_into_tensor
from oneflow.distributed._collectives import all_reduce as all_reduce
from oneflow.distributed._collectives import all_to_all as all_to_all
from oneflow.distributed._collectives import all_to_all_single as all_to_all_single
from oneflow.distributed._collectives import barrier as barrier
from oneflow.distributed._collectives import broadcast as broadcast
from oneflow.distributed._collectives import gather as gather
from oneflow.distributed._collectives import monitored_barrier as monitored_barrier
from oneflow.distributed._collectives import reduce as reduce
from oneflow.distributed._collectives import reduce_scatter as reduce_scatter
from oneflow.distributed._collectives import reduce_scatter_tensor as reduce_scatter_tensor
from oneflow.distributed._collectives import scatter as scatter
from oneflow.distributed._groups import Backend as Backend
from oneflow.distributed._groups import GroupMember as GroupMember
from oneflow.distributed._groups import ProcessGroup as ProcessGroup
from oneflow.distributed._groups import get_backend as get_backend
from oneflow.distributed._groups import get_global_rank as get_global_rank
from oneflow.distributed._groups import get_group_rank as get_group_rank
from oneflow.distributed._groups import get_process_group_ranks as get_process_group_ranks
from oneflow.distributed._groups import get_rank as get_rank
from oneflow.distributed._groups import get_world_size as get_world_size
from oneflow.distributed._groups import group as group
from oneflow.distributed._groups import is_initialized as is_initialized
from oneflow.distributed._groups import new_group as new_group
from oneflow.distributed._groups import new_subgroups as new_subgroups
from oneflow.distributed._groups import new_subgroups_by_enumeration as new_subgroups_by_enumeration
from oneflow.distributed._joining import destroy_process_group as destroy_process_group
from oneflow.distributed._joining import get_node_local_rank as get_node_local_rank
from oneflow.distributed._joining import init_process_group as init_process_group
from oneflow.distributed._joining import is_available as is_available
from oneflow.distributed._joining import is_backend_available as is_backend_available
from oneflow.distributed._joining import is_gloo_available as is_gloo_available
from oneflow.distributed._joining import is_mpi_available as is_mpi_available
from oneflow.distributed._joining import is_nccl_available as is_nccl_available
from oneflow.distributed._joining import is_torchelastic_launched as is_torchelastic_launched
from oneflow.distributed._messages import P2POp as P2POp
from oneflow.distributed._messages import batch_isend_irecv as batch_isend_irecv
from oneflow.distributed._messages import irecv as irecv
from oneflow.distributed._messages import isend as isend
from oneflow.distributed._messages import recv as recv
from oneflow.distributed._messages import send as send
from oneflow.distributed._objects import all_gather_object as all_gather_object
from oneflow.distributed._objects import broadcast_object_list as broadcast_object_list
from oneflow.distributed._objects import gather_object as gather_object
from oneflow.distributed._objects import recv_object_list as recv_object_list
from oneflow.distributed._objects import scatter_object_list as scatter_object_list
from oneflow.distributed._objects import send_object_list as send_object_list
from oneflow.distributed._stores import FileStore as FileStore
from oneflow.distributed._stores import PrefixStore as PrefixStore
from oneflow.distributed._stores import Store as Store
from oneflow.distributed._stores import TCPStore as TCPStore
from oneflow.distributed._work import Work as Work
from oneflow.env import get_local_rank as get_local_rank

all_gather_single = all_gather_into_tensor
reduce_scatter_single = reduce_scatter_tensor

DistError = _C._DistError
DistBackendError = _C._DistBackendError
DistNetworkError = _C._DistNetworkError
DistStoreError = _C._DistStoreError
