/* pit.h: the PC's interval timer. */
#pragma once

/* QEMU's ticks from reset on, and a kernel on reduced ACPI hardware neither uses nor stops it. That would be
 * most of what an idle guest costs its host. Needs /sys; without the timer's ports, nothing happens. */
void pit_stop_if_unused(void);
