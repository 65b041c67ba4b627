# Runs in a node or a guest: logs the first line that reaches PORT by TCP or UDP, and answers it.
use strict;
use warnings;
use IO::Select;
use IO::Socket::INET;

my ($port, $path) = @ARGV;
alarm 900;
my $tcp = IO::Socket::INET->new(LocalPort => $port, Listen => 16, ReuseAddr => 1) or die "tcp: $!";
my $udp = IO::Socket::INET->new(LocalPort => $port, Proto => 'udp') or die "udp: $!";
open(my $log, '>', $path) or die "$path: $!";

my $select = IO::Select->new($tcp, $udp);
while (my @ready = $select->can_read) {
    for my $socket (@ready) {
        my $peer = $socket == $tcp ? $tcp->accept : $udp;
        $peer->recv(my $data, 200);
        my ($line) = $data =~ /^([^\r\n]*)/;
        syswrite($log, ($socket == $tcp ? 'tcp' : 'udp') . " $line\n");
        $peer->send("heard\n");
    }
}
