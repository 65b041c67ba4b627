# Runs in a node or beside it: carries the frames of the tap NAME over standard input and output, until the input ends.
use strict;
use warnings;
use IO::Select;

my ($TUNSETIFF, $TAP_WITHOUT_HEADERS) = (0x400454ca, 0x1002);
open(my $tap, '+<', '/dev/net/tun') or die "/dev/net/tun: $!";
ioctl($tap, $TUNSETIFF, my $request = pack('Z16 s x22', $ARGV[0], $TAP_WITHOUT_HEADERS)) or die "$ARGV[0]: $!";

sub take {
    my ($count, $bytes) = (shift, '');
    sysread(STDIN, $bytes, $count - length $bytes, length $bytes) or exit while length $bytes < $count;
    return $bytes;
}

my $select = IO::Select->new($tap, \*STDIN);
while (my @ready = $select->can_read) {
    for my $file (@ready) {
        if ($file == $tap) {
            my $frame;
            syswrite(STDOUT, pack('n/a', $frame)) if sysread($tap, $frame, 65535);
        } else {
            syswrite($tap, take(unpack('n', take(2))));
        }
    }
}
