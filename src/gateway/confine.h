/* confine.h: narrows a gateway, which space-hostd has jailed, to the system calls that it needs. */
#pragma once

int confine_self(void);
