task_sources = files(
  'budget.c',
  'daemon.c',
  'fair_queue.c',
  'journal.c',
  'loop.c',
  'offload.c',
  'run_queue.c',
  'semaphore.c',
  'socket_pool.c',
  'stack.c',
  'stopwatch.c',
  'task.c',
  'thread.c',
  'wait_list.c',
)

needs = [lib_base, libsystemd]
task_archive = static_library('task', task_sources, dependencies: needs)
lib_task = declare_dependency(link_with: task_archive, dependencies: needs)
