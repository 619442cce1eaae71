"""Settings for a graph's NCCL collectives. ``flow.resource_settings()`` reads them."""

from oneflow._resources import setter as _setter

set_fusion_threshold_mbytes = _setter("boxing.nccl.fusion_threshold_mbytes")
set_fusion_max_ops_num = _setter("boxing.nccl.fusion_max_ops_num")
allow_fuse_all_reduce = _setter("boxing.nccl.fuse_all_reduce")
allow_fuse_reduce = _setter("boxing.nccl.fuse_reduce")
allow_fuse_broadcast = _setter("boxing.nccl.fuse_broadcast")
allow_fuse_reduce_scatter = _setter("boxing.nccl.fuse_reduce_scatter")
allow_fuse_all_gather = _setter("boxing.nccl.fuse_all_gather")
allow_fuse_mixed_ops = _setter("boxing.nccl.fuse_mixed_ops")
enable_use_buffer_to_fuse_all_reduce = _setter("boxing.nccl.use_buffer_to_fuse_all_reduce")
set_stream_num = _setter("boxing.nccl.stream_num")
enable_all_to_all = _setter("boxing.nccl.all_to_all")
enable_use_compute_stream = _setter("boxing.nccl.use_compute_stream", False)
disable_group_boxing_by_dst_parallel = _setter(
    "boxing.nccl.disable_group_boxing_by_dst_parallel", False
)
