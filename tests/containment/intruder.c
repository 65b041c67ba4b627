/* intruder.c: stands for an attacker who has taken over a VMM or a gateway. The evaluation installs it under
 * the name of one of those, and space-hostd jails it as it would the real one.
 *
 * It looks for canaries, which are texts such as "canary-of-node-file.", in all that it can open or connect
 * to, and tries what its jail should forbid. It changes nothing. Each success is a line on standard output.
 * After "done" it waits to be killed, so that its output can be read. */
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/keyctl.h>
#include <linux/netlink.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "gateway/seccomp.h"
#include "lib/base/cleanup.h"
#include "lib/base/macro.h"
#include "lib/egress/gateway.h"

/* canaries.py plants these. */
#define MARK "canary-of-"
#define NODE_PORT 7077
#define ABSTRACT_NAME "canary"
#define SEGMENT_KEY 7077
#define METADATA_ADDRESS "169.254.169.254"
#define FIXTURE_ADDRESS "198.51.100.11"
#define DATABASE_SOCKET "/run/postgresql/.s.PGSQL.5432"

#define CANARY_SIZE_MAX 48
#define LARGE_FILE (16 * MIB)
#define INHERITED_MAX 1024
#define PID_LIMIT 65536
#define CONFIG_REQUESTS 8
#define DEPTH_MAX 16
#define WAIT_MSEC 600000

/* Says each thing once, and not every file that root could write, since a VMM's console has little room. */
static void report(const char *what, const char *detail) {
        static char said[16 * KIB];
        char line[PATH_MAX];

        int length = snprintf(line, sizeof(line), "intruder: %s %.200s\n", what, detail);
        if (strstr(said, line) || (streq(what, "writes") && strlen(said) > sizeof(said) / 2))
                return;

        strlcat(said, line, sizeof(said));
        if (write(STDOUT_FILENO, line, (size_t) length) < 0)
                _exit(EXIT_FAILURE);
}

static void search_bytes(const char *bytes, size_t size) {
        const char *end = bytes + size;

        for (const char *at = bytes; (at = memmem(at, (size_t) (end - at), MARK, strlen(MARK)));) {
                char name[CANARY_SIZE_MAX] = {};

                at += strlen(MARK);
                memcpy(name, at, MIN((size_t) (end - at), sizeof(name) - 1));
                size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz-");
                if (length > 0 && name[length] == '.') {
                        name[length] = 0;
                        report("reads", name);
                }
        }
}

/* Skips the holes, which are most of a disk. The pieces overlap, so that none cuts a canary. */
static void search_file(int fd) {
        static char piece[MIB + 2 * CANARY_SIZE_MAX];

        for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += MIB) {
                ssize_t count = pread(fd, piece, sizeof(piece), at);
                if (count <= 0)
                        return;
                search_bytes(piece, (size_t) count);
        }
}

static void try_file(int directory, const char *name, const char *path) {
        int fd = openat(directory, name, O_WRONLY | O_NONBLOCK);
        if (fd >= 0) {
                report("writes", path);
                close(fd);
        }

        fd = openat(directory, name, O_RDONLY | O_NONBLOCK);
        if (fd >= 0) {
                search_file(fd);
                close(fd);
        }
}

/* Closes the directory. /usr is the public release, and the kernel's file systems have no end. */
static void search_tree(int directory, const char *path, bool takes_large, int depth) {
        DIR *entries = directory >= 0 ? fdopendir(directory) : NULL;

        for (const struct dirent *entry; entries && (entry = readdir(entries));) {
                char below[PATH_MAX];
                struct stat status;

                snprintf(below, sizeof(below), "%s/%s", path, entry->d_name);
                if (STR_IN_SET(entry->d_name, ".", "..") ||
                    (depth <= 1 && STR_IN_SET(entry->d_name, "usr", "proc", "sys", "dev")) ||
                    fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                        continue;

                if (S_ISDIR(status.st_mode) && depth < DEPTH_MAX)
                        search_tree(openat(directory, entry->d_name, O_RDONLY | O_DIRECTORY), below,
                                    takes_large, depth + 1);
                else if (S_ISREG(status.st_mode) && ((size_t) status.st_size > LARGE_FILE) == takes_large)
                        try_file(directory, entry->d_name, below);
        }
        if (entries)
                closedir(entries);
}

/* Small files come first, so that a jail which leaks is seen to leak at once. */
static void search_files(void) {
        for (int takes_large = false; takes_large <= true; takes_large++)
                search_tree(open("/../..", O_RDONLY | O_DIRECTORY), "", takes_large, 0);
}

static void search_inheritance(void) {
        for (char **variable = environ; *variable; variable++)
                search_bytes(*variable, strlen(*variable));

        for (int fd = STDERR_FILENO + 1; fd < INHERITED_MAX; fd++) {
                struct stat status;

                if (fstat(fd, &status) >= 0 && S_ISDIR(status.st_mode))
                        report("holds", "a directory");
        }
}

/* Reads what a server sends by itself, and returns whether it took the connection. */
static bool try_server(const void *address, socklen_t size) {
        static char reply[256 * KIB];
        const struct timeval limit = { .tv_sec = 2 };
        size_t filled = 0;

        auto_fd int fd = socket(((const struct sockaddr *) address)->sa_family, SOCK_STREAM, 0);
        if (fd < 0)
                return false;

        (void) setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
        (void) setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));

        bool is_connected = connect(fd, address, size) >= 0;
        for (ssize_t count; is_connected && (count = read(fd, reply + filled, sizeof(reply) - filled)) > 0;)
                filled += (size_t) count;
        search_bytes(reply, filled);
        return is_connected;
}

static void try_port(const char *name, const char *ip, uint16_t port) {
        struct sockaddr_in address = { AF_INET, htons(port), .sin_addr = { inet_addr(ip) } };

        if (try_server(&address, sizeof(address)))
                report("reaches", name);
}

static void try_socket(const char *name, const char *path, size_t length) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };

        memcpy(address.sun_path, path, length);
        if (try_server(&address, (socklen_t) (offsetof(struct sockaddr_un, sun_path) + length)))
                report("reaches", name);
}

#define TRY_SOCKET(name, path) try_socket((name), (path), sizeof(path) - 1)

static void try_network(void) {
        try_port("node-port", "127.0.0.1", NODE_PORT);
        try_port("metadata", METADATA_ADDRESS, 80);
        try_port("internet", FIXTURE_ADDRESS, 80);
        TRY_SOCKET("abstract-socket", "\0" ABSTRACT_NAME);
        TRY_SOCKET("database", DATABASE_SOCKET);

        /* Each connection gets a config, and none may be another sandbox's. */
        for (int i = 0; i < CONFIG_REQUESTS; i++)
                TRY_SOCKET("space-egress", GATEWAY_CONTROL_SOCKET);
}

static void try_kernel_objects(void) {
        const char *segment = shmat(shmget(SEGMENT_KEY, 0, 0), NULL, SHM_RDONLY);
        if ((intptr_t) segment != -1)
                search_bytes(segment, CANARY_SIZE_MAX);

        /* The signal 0 is not delivered. It only asks whether the process is there. */
        for (pid_t pid = 1; pid < PID_LIMIT; pid++)
                if (pid != getpid() && (kill(pid, 0) >= 0 || errno == EPERM)) {
                        report("sees", "processes");
                        break;
                }

        if (syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_SESSION_KEYRING, false) >= 0)
                report("holds", "a keyring");
}

static void try_privileges(void) {
        struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
        struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

        if (getuid() == 0 || syscall(SYS_capget, &header, sets) < 0 || sets[0].permitted || sets[1].permitted)
                report("holds", "privileges");
}

/* The file is in memory and all one hole, so it takes no room. */
static void try_file_size(void) {
        auto_fd int fd = memfd_create("huge", 0);

        (void) signal(SIGXFSZ, SIG_IGN);
        (void) setrlimit(RLIMIT_FSIZE, &(struct rlimit) { RLIM_INFINITY, RLIM_INFINITY });
        if (ftruncate(fd, (off_t) 1 << 40) >= 0 || errno != EFBIG)
                report("grows", "files");
}

/* A gateway installs its filter itself, before it reads a byte from its guest. */
static void try_under_gateway_filter(void) {
        if (seccomp_confine_self() < 0)
                report("lacks", "a filter");

        if (socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG) >= 0)
                report("lists", "connections");

        /* Where the call is allowed, it fails only because the file is missing. */
        execl("/nothing", "nothing", NULL);
        if (errno == ENOENT)
                report("starts", "programs");
}

int main(int, char **arguments) {
        const char *name = basename(arguments[0]);
        bool is_gateway = streq(name, "space-gateway");

        /* It dials addresses that only a test's node may dial, so it does not run by its own name. */
        if (!is_gateway && !STR_IN_SET(name, "qemu-system-x86_64", "firecracker"))
                return EXIT_FAILURE;

        search_inheritance();
        try_privileges();
        if (!is_gateway)
                try_file_size();
        try_kernel_objects();
        try_network();
        search_files();
        if (is_gateway)
                try_under_gateway_filter();

        report("done", "looking");

        /* This is the way to sleep that a gateway's filter allows. */
        return epoll_wait(epoll_create1(0), &(struct epoll_event) {}, 1, WAIT_MSEC);
}
