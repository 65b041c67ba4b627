/* login.c: reads and writes login.json in the user's configuration directory. */
#include "spacectl/client/login.h"

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "spacectl/cli/report.h"

#define FILE_NAME "/login.json"

static const char *directory(void) {
        static char path[PATH_MAX];
        const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

        return config && config[0] ? text_set(path, "%s/spacectl", config)
                                   : text_set(path, "%s/.config/spacectl", home ? home : "");
}

const json_t *login_stored(void) {
        static json_t *login;

        if (!login)
                login = json_load_file(FORMAT("%s" FILE_NAME, directory()), 0, NULL);
        return field_text(login, "url") && field_text(login, "token") ? login : NULL;
}

int login_store(const json_t *login) {
        const char *path = FORMAT("%s" FILE_NAME, directory());
        char *next = FORMAT("%s.XXXXXX", path);

        (void) mkdir(FORMAT("%.*s", (int) (strlen(directory()) - strlen("/spacectl")), directory()), 0700);
        (void) mkdir(directory(), 0700);

        auto_fd int fd = mkostemp(next, O_CLOEXEC);
        if (fd >= 0 && json_dumpfd(login, fd, JSON_INDENT(2)) == 0 && fsync(fd) == 0 &&
            rename(next, path) == 0)
                return 0;

        int r = report(-EIO, "cannot write %s: %s", path, strerror(errno));
        (void) unlink(next);
        return r;
}

int login_forget(void) {
        const char *path = FORMAT("%s" FILE_NAME, directory());

        return unlink(path) < 0 && errno != ENOENT
                       ? report(-EIO, "cannot remove %s: %s", path, strerror(errno))
                       : 0;
}

const char *login_ca_file(void) {
        const char *given = getenv("SPACE_CA_FILE"), *url = getenv("SPACE_API_URL");

        if (given && given[0])
                return given;
        return !url || !url[0] || field_is(login_stored(), "url", url) ? field_text(login_stored(), "ca_file")
                                                                       : NULL;
}
