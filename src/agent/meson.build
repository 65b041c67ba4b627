agent_output = files('output.c')

# What serves the host, apart from the boot.
agent_sources = [agent_output, agent_protocol, tar_source] + files(
  'activation.c',
  'adopt.c',
  'attach.c',
  'calls.c',
  'cgroup.c',
  'dial.c',
  'drives.c',
  'files.c',
  'helper.c',
  'input.c',
  'install.c',
  'metrics.c',
  'place.c',
  'process.c',
  'recorder.c',
  'server.c',
  'spawn.c',
  'transfer.c',
  'watch.c',
)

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
    agent_sources,
    'boot.c',
    'main.c',
    'pit.c',
    'thrash.c',
    include_directories: sources,
    link_with: base_archive,
    dependencies: [
      dependency('jansson', static: true),
      dependency('libsystemd', static: true),
      cc.find_library('archive', static: true),
      cc.find_library('acl', static: true),
      cc.find_library('z', static: true),
    ],
    link_args: ['-static-pie', '-Wl,--gc-sections'] + without_nss,
    install: true,
    install_dir: program_directory,
  )
endif
