/* journal.c: sends a list of fields to the journal. */
#include "lib/task/journal.h"

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <string.h>
#include <systemd/sd-journal.h>

#define FIELDS_MAX 16

void journal_write_fields(const char *const *fields) {
        struct iovec vector[FIELDS_MAX];
        int count = 0;

        for (; *fields && count < FIELDS_MAX; fields++)
                if (strchr(*fields, '=')[1])
                        vector[count++] = (struct iovec) { (char *) *fields, strlen(*fields) };
        (void) sd_journal_sendv(vector, count);
}
