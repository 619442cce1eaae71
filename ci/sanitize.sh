# tools/dev sanitize. Sourced by tools/dev, which supplies $root, $venv, build and die.

# The tests in which our own code runs on several threads.
threaded_tests=(
  tests/python/distributed/test_{collectives,ddp,faults,neighbours,stores,profiled_collectives}.py
  tests/python/autograd/test_{engine,function,interference}.py
  tests/python/bindings/test_lifetime.py
  tests/python/graph/test_graph_calls.py
  tests/python/serialization/test_round_trips.py
  tests/python/test_{packing,profiler}.py
)

# sanitize_with KIND [PYTEST ARGS]. Reports go to files, so that those of child processes count too.
sanitize_with() (
  local kind=$1 runtime status=0
  shift
  build_dir=$root/build-$kind
  local reports=$build_dir/reports package=$build_dir/python/oneflow
  local options=log_path=$reports/report:allocator_may_return_null=1
  if [[ $kind == address ]]; then
    sanitizers=address,undefined runtime=libasan.so
  else
    sanitizers=thread runtime=libtsan.so
    # TSan cannot see how libgomp orders its threads.
    export OMP_THREAD_LIMIT=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 GTEST_FILTER='-Parallel.*:*OpenMp*'
    set -- -o testpaths="${threaded_tests[*]}" "$@"
  fi
  # Instrumented code makes GCC warn of faults that are not there.
  ONEFLOW_CUDA=OFF ONEFLOW_WERROR=OFF inplace=OFF build _C oneflow_tests || exit

  rm -rf "$reports" "$package"
  mkdir -p "$reports" "$package"
  tar -C "$root/python/oneflow" --exclude='*.so' -c . | tar -C "$package" -x
  cp "$build_dir"/{liboneflow.so,_C.*.so,gen/_C.pyi} "$package"

  # Dozens of ranks are alive at once, so each keeps less freed memory than is usual.
  export ASAN_OPTIONS=$options:quarantine_size_mb=32:malloc_context_size=10
  export UBSAN_OPTIONS=$options:print_stacktrace=1
  export TSAN_OPTIONS=$options:die_after_fork=0
  "$build_dir/oneflow_tests" --gtest_brief=1 || status=1
  # Python frees little at exit. The runtime must find libstdc++ to intercept exceptions.
  ASAN_OPTIONS+=:detect_leaks=0 PYTHONMALLOC=malloc ONEFLOW_CUDA_PLUGIN= \
    LD_PRELOAD="$(c++ -print-file-name=$runtime) $(c++ -print-file-name=libstdc++.so)" \
    "$venv/bin/python" -m pytest -o pythonpath="$build_dir/python $root" \
    -m "not uninstrumented" "$@" || status=1

  # A refused allocation is logged too, but is no finding.
  if grep -rlE 'ERROR: |runtime error: |WARNING: ThreadSanitizer' "$reports" >&2; then
    die "the sanitizers' findings are in those files"
  fi
  exit $status
)

sanitize() {
  local kind kinds=(address thread) status=0
  if [[ ${1:-} =~ ^(address|thread)$ ]]; then
    kinds=("$1")
    shift
  fi
  for kind in "${kinds[@]}"; do
    sanitize_with "$kind" "$@" || status=1
  done
  return $status
}
