console_directory = get_option('datadir') / 'space/console'
xterm = '/usr/share/javascript/xterm'

install_subdir('static', strip_directory: true, install_dir: console_directory)
install_data(
  xterm / 'xterm.js',
  xterm / 'xterm.css',
  xterm / 'addons/canvas/xterm-addon-canvas.js',
  xterm / 'addons/fit/xterm-addon-fit.js',
  '/usr/share/doc/libjs-xterm/copyright',
  install_dir: console_directory / 'xterm',
)
