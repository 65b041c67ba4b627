/* seccomp.h: the gateway's seccomp filter. */
#pragma once

/* Limits this process to the system calls that a gateway needs. Any other fails with EPERM. */
int seccomp_confine_self(void);
