/* pit.c: see pit.h. */
#include "agent/boot/pit.h"

#include <sys/io.h>
#include <unistd.h>

#define PORT_COUNTER 0x40
#define PORT_MODE 0x43
#define PORTS 4
#define MODE_COUNT_ONCE 0x30

void pit_stop_if_unused(void) {
        if (access("/proc/irq/0/timer", F_OK) == 0 || ioperm(PORT_COUNTER, PORTS, 1) < 0)
                return;

        outb(MODE_COUNT_ONCE, PORT_MODE);
        outb(0, PORT_COUNTER);
        outb(0, PORT_COUNTER);

        /* Children would inherit the right. */
        (void) ioperm(PORT_COUNTER, PORTS, 0);
}
