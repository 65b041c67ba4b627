agent_output = files('process/output.c')

# What serves the host, apart from the boot.
agent_sources = [agent_output, agent_protocol, tar_source] + files(
  'activation.c',
  'calls.c',
  'clock.c',
  'dial.c',
  'drives.c',
  'helper.c',
  'identity.c',
  'metrics.c',
  'server.c',
  'files/adopt.c',
  'files/files.c',
  'files/install.c',
  'files/layer.c',
  'files/place.c',
  'files/recorder.c',
  'files/transfer.c',
  'files/watch.c',
  'process/attach.c',
  'process/cgroup.c',
  'process/input.c',
  'process/once.c',
  'process/process.c',
  'process/spawn.c',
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
    'main.c',
    'boot/boot.c',
    'boot/pit.c',
    'boot/system.c',
    'boot/systemd.c',
    'boot/thrash.c',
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
