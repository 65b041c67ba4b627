/* netboot.c: the root for a machine that booted from the network. The server is not trusted: the image's hash
 * is on the command line. */
#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "init/init.h"
#include "lib/base/cmdline.h"
#include "lib/base/file.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

#define ROUNDS_MAX 30
#define PACKED "/netboot/image.zst"
#define UNPACKED "/netboot/image"

static const char *lease(const char *name) {
        const char *value = getenv(name);
        return value ? value : "";
}

#define FIRST_WORD(text) FORMAT("%.*s", (int) strcspn((text), " "), (text))

int netboot_take_lease(void) {
        const char *link = lease("interface"), *root_path = lease("rootpath");

        if (!ATTEMPT("busybox", "ip", "address", "add", FORMAT("%s/%s", lease("ip"), lease("mask")), "dev",
                     link))
                return -EIO;
        if (lease("router")[0])
                (void) ATTEMPT("busybox", "ip", "route", "add", "default", "via",
                               FIRST_WORD(lease("router")));
        if (lease("dns")[0])
                (void) file_replace("/etc/resolv.conf", FORMAT("nameserver %s\n", FIRST_WORD(lease("dns"))),
                                    0644, 0);

        return file_replace(NETBOOT_SOURCE_FILE,
                            strstr(root_path, "://")
                                    ? root_path
                                    : FORMAT("tftp://%s", lease(lease("siaddr")[0] ? "siaddr" : "serverid")),
                            0644, 0);
}

static int download_over(const char *link, const char *image, Fault *fault) {
        auto_free char *given = cmdline_value("space.source");
        char source[400];

        int r = RUN(fault, "busybox", "udhcpc", "-i", link, "-f", "-n", "-q", "-t", "4", "-T", "2", "-O",
                    "rootpath", "-s", "/init");
        if (r >= 0)
                r = file_read_line(AT_FDCWD, NETBOOT_SOURCE_FILE, source, sizeof(source));
        if (r < 0)
                return fail(fault, FAULT_UNAVAILABLE, "no DHCP server answers on %s", link);

        if (given)
                text_set(source, "%s", given);
        if (source[0] && source[strlen(source) - 1] == '/')
                source[strlen(source) - 1] = '\0';

        const char *url = FORMAT("%s/%s", source, image);
        say("Downloading %s\n", url);
        r = RUN(fault, "curl", "--fail", "--silent", "--show-error", "--location", "--globoff",
                "--connect-timeout", "20", "--speed-limit", "1024", "--speed-time", "60", "--tftp-blksize",
                "1428", "--proto", "=http,https,tftp", "--output", PACKED, "--url", url);
        return r < 0 ? r : file_replace(NETBOOT_SOURCE_FILE, source, 0644, 0);
}

static int download(const char *image, Fault *fault) {
        int r = fail(fault, FAULT_UNAVAILABLE,
                     "no network card has a link; this image may have no driver for it");

        for (int round = 0; r < 0 && round < ROUNDS_MAX; round++) {
                auto_cleanup(globfree) glob_t cards = {};

                if (round > 1)
                        say("%.500s\n", fault->message);
                sleep(round > 0 ? 2 : 0);
                load_drivers();
                (void) glob("/sys/class/net/*/device", 0, NULL, &cards);
                for (size_t i = 0; r < 0 && i < cards.gl_pathc; i++) {
                        const char *name = cards.gl_pathv[i] + strlen("/sys/class/net/");
                        const char *link = FORMAT("%.*s", (int) strcspn(name, "/"), name);
                        int64_t carrier = 0;

                        (void) ATTEMPT("busybox", "ip", "link", "set", link, "up");
                        (void) file_read_number(AT_FDCWD, FORMAT("/sys/class/net/%s/carrier", link), "",
                                                &carrier);
                        if (carrier)
                                r = download_over(link, image, fault);
                        (void) ATTEMPT("busybox", "ip", "address", "flush", "dev", link);
                }

                /* udev cannot give a link its lasting name while it is up. */
                for (size_t i = 0; r >= 0 && i < cards.gl_pathc; i++) {
                        const char *name = cards.gl_pathv[i] + strlen("/sys/class/net/");
                        (void) ATTEMPT("busybox", "ip", "link", "set",
                                       FORMAT("%.*s", (int) strcspn(name, "/"), name), "down");
                }
        }
        return r;
}

int netboot(const char *image, Fault *fault) {
        auto_free char *expected = cmdline_value("space.image_sha256");
        auto_buffer Buffer digest = {};

        (void) mkdir("/netboot", 0700);
        int r = fault_explain(fault, checked(mount("tmpfs", "/netboot", "tmpfs", 0, "size=90%")),
                              "make room for the image");
        if (r >= 0)
                r = download(image, fault);
        if (r >= 0)
                r = RUN_INTO(fault, &digest, "busybox", "sha256sum", PACKED);
        if (r >= 0 && (!expected || !startswith(buffer_data(&digest), expected)))
                return fail(fault, FAULT_INVALID,
                            "%s on the server is damaged, or not the one that this installer was built with",
                            image);
        if (r >= 0)
                r = RUN(fault, "zstd", "--decompress", "--quiet", "--sparse", "--rm", PACKED, "-o", UNPACKED);
        if (r >= 0)
                r = RUN(fault, "modprobe", "loop");
        return r < 0 ? r : RUN(fault, "losetup", "--find", "--partscan", UNPACKED);
}
