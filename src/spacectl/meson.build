# The benchmark's client shares these.
trial_sources = files('api.c', 'interrupt.c', 'login.c', 'options.c', 'output.c', 'progress.c', 'report.c', 'sse.c', 'transfer.c', 'trial.c')

# The fuzzers and unit tests share these.
spacectl_parsers = files('ignore.c', 'sse.c')

spacectl = executable(
    'spacectl',
    files(
        'account.c',
        'admin.c',
        'bench.c',
        'build.c',
        'build_log.c',
        'checkpoint.c',
        'context.c',
        'copy.c',
        'copy_in.c',
        'copy_out.c',
        'doctor.c',
        'events.c',
        'exec.c',
        'forward.c',
        'help.c',
        'ignore.c',
        'input.c',
        'inspect.c',
        'limits.c',
        'list.c',
        'main.c',
        'net.c',
        'node.c',
        'node_backup.c',
        'node_jobs.c',
        'node_settings.c',
        'pool.c',
        'port.c',
        'rack.c',
        'rack_nodes.c',
        'raw.c',
        'sandbox.c',
        'secret.c',
        'shell.c',
        'status.c',
        'stream.c',
        'support.c',
        'template.c',
        'upgrade.c',
        'volume.c',
        'websocket.c',
    ),
    trial_sources,
    tar_source,
    dependencies: [lib_rack, lib_recipe, lib_settings, dependency('libarchive'), dependency('libcurl'), cc.find_library('wslay')],
    install: true,
)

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
