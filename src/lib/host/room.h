/* room.h: how much more the pool can take, and the reserve that is kept in it.
 *
 * New work (a VM, an upload, a checkpoint) must leave the reserve alone. It is there for the sandboxes that
 * already run: their writes draw on its upper half until they are held (see hostd/pool/holds.h), and the rest
 * lets them sync and be suspended. These functions need root. */
#pragma once

#include "lib/base/fault.h"

/* All in bytes. */
typedef struct Room {
        int64_t size;
        int64_t free;     /* What is written but still in the page cache counts as used. */
        int64_t promised; /* What the saves in flight may still write. */
        int64_t reserve;
        int64_t floor; /* The last of the reserve, which is left to btrfs so that it can still delete. */
} Room;

/* space-hostd calls this once, before it has any child. Other programs need not, and then do not see what
 * space-hostd has promised. */
int room_setup(void);

/* For a child that has closed the descriptors which it inherited. */
void room_forget_descriptors(void);

int room_measure(Room *ret);

/* Opens the directory in sysfs that has a link to each block device of the pool. */
int room_open_devices(void);

/* Children see the new amount too, so an upload leaves room for a save that began after it. */
void room_set_promised(int64_t bytes);

static inline int64_t room_left(const Room *room) {
        return room->free - room->promised;
}

/* Returns -ENOSPC if that many more bytes would cut into the reserve. The fault may be NULL. */
int room_require(int64_t bytes, Fault *fault);

/* Returns -ENOSPC if the reserve is cut into already. It has the form of a Program's watch function, for a
 * program that writes into the pool. */
int room_watch(Fault *fault);

/* Fills in the fault for work that needs that many bytes and must leave so many, and returns -ENOSPC. */
int room_refuse(const Room *room, int64_t needed, int64_t kept, Fault *fault);
