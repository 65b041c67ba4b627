# The benchmark's client shares these.
trial_sources = files(
  'cli/interrupt.c',
  'cli/options.c',
  'cli/output.c',
  'cli/progress.c',
  'cli/report.c',
  'client/api.c',
  'client/login.c',
  'client/roots.c',
  'client/sse.c',
  'client/transfer.c',
  'tools/trial.c',
)

# The fuzzers and unit tests share these.
spacectl_parsers = files('client/reply.c', 'client/sse.c', 'network/rule.c', 'template/ignore.c')

spacectl = executable(
  'spacectl',
  files(
    'main.c',
    'account/account.c',
    'account/admin.c',
    'account/bounds.c',
  'account/events.c',
    'account/limits.c',
  'account/organizations.c',
    'cli/help.c',
    'cli/input.c',
    'cli/list.c',
    'client/reply.c',
    'client/stream.c',
    'client/switch_protocol.c',
    'client/websocket.c',
    'network/explain.c',
    'network/policy.c',
    'network/rule.c',
    'network/secret.c',
    'node/apply.c',
  'node/backup.c',
    'node/jobs.c',
    'node/node.c',
    'node/rack.c',
    'node/rack_database.c',
    'node/rack_nodes.c',
    'node/settings.c',
    'node/status.c',
    'sandbox/activity.c',
    'sandbox/checkpoint.c',
    'sandbox/copy.c',
    'sandbox/copy_in.c',
    'sandbox/copy_out.c',
    'sandbox/exec.c',
    'sandbox/feed.c',
    'sandbox/forward.c',
    'sandbox/inspect.c',
    'sandbox/port.c',
    'sandbox/sandbox.c',
    'sandbox/shell.c',
    'sandbox/ssh.c',
    'sandbox/volume.c',
    'sandbox/warm_pool.c',
    'template/build.c',
    'template/build_log.c',
    'template/context.c',
    'template/ignore.c',
    'template/template.c',
  'template/uploads.c',
    'tools/bench.c',
    'tools/doctor.c',
    'tools/raw.c',
    'tools/support.c',
  ),
  trial_sources,
  tar_source,
  dependencies: [lib_rack, lib_settings, dependency('libarchive'), dependency('libcurl'), dependency('libllhttp'), cc.find_library('wslay')],
  install: true,
)

# scripts/link-spacectl makes the portable spacectl of these objects, and has its own list of the libraries above.
# portable.c is compiled here only for the linters.
static_library('spacectl-objects', objects: spacectl.extract_all_objects(recursive: false))
static_library('spacectl-portable', 'portable.c', dependencies: lib_base)

foreach command, place : {'manual': ['spacectl.1', 'man/man1'], 'completion': ['spacectl.bash', 'bash-completion/completions']}
  custom_target(
    output: place[0],
    command: [spacectl, command],
    capture: true,
    build_by_default: get_option('b_sanitize') == 'none' and not get_option('fuzz'),
    install: true,
    install_dir: get_option('datadir') / place[1],
  )
endforeach
