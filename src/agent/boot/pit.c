/* pit.c: stops the PC's interval timer. QEMU's ticks from reset on, and a kernel on reduced ACPI hardware
 * neither uses nor stops it. Those ticks would be most of what an idle guest costs its host. */
#include "agent/boot/boot.h"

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

        /* Children would inherit the access to the ports. */
        (void) ioperm(PORT_COUNTER, PORTS, 0);
}
