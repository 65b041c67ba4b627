/* seccomp.h: narrows a gateway, which space-hostd has jailed, to the system calls that it needs. */
#pragma once

int seccomp_confine_self(void);
