agent_output = files('output.c')

# libsystemd mentions these, in code that the linker drops. Wrapped, they raise no warning about NSS in a static
# program, and a real use of one fails to link.
without_nss = []
foreach name : ['getgrgid', 'getgrnam', 'getpwnam', 'getpwuid']
  without_nss += '-Wl,--wrap=@0@,--wrap=@0@_r'.format(name)
endforeach

# Static, so that it runs on any guest image. The sanitizers cannot link that way.
if get_option('b_sanitize') == 'none' and not get_option('fuzz')
  executable(
    'space-agent',
    agent_output,
    'activation.c',
    'attach.c',
    'boot.c',
    'calls.c',
    'cgroup.c',
    'install.c',
    'main.c',
    'process.c',
    'server.c',
    'spawn.c',
    'thrash.c',
    include_directories: sources,
    link_with: base_archive,
    dependencies: [dependency('jansson', static: true), dependency('libsystemd', static: true)],
    link_args: ['-static', '-Wl,--gc-sections'] + without_nss,
    pie: false,
    install: true,
    install_dir: program_directory,
  )
endif
