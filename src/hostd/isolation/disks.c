/* disks.c: reads the pool's disks from sysfs, anew each time, since an operator can add and remove them. */
#include "hostd/isolation/disks.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/host/room.h"

json_t *disks_of_pool(void) {
        auto_fd int fd = room_open_devices();
        auto_dir DIR *devices = fd < 0 ? NULL : fdopendir(fd);
        if (!devices)
                return NULL;

        int directory = TAKE_FD(fd);
        json_t *disks = json_array();

        for (const struct dirent *entry; (entry = readdir(devices));) {
                bool is_partition = faccessat(directory, FORMAT("%s/partition", entry->d_name), F_OK, 0) >= 0;
                const char *path = FORMAT("%s/%s", entry->d_name, is_partition ? "../dev" : "dev");
                char number[32];

                /* The link of a disk that was pulled leads nowhere. */
                if (entry->d_name[0] != '.' && file_read_line(directory, path, number, sizeof(number)) >= 0 &&
                    !array_has_text(disks, number))
                        json_array_append_new(disks, json_string(number));
        }
        return disks;
}
