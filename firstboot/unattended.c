/* unattended.c: the set-up with nobody at the console. The settings come from the first of these that exists:
 * a file on the ESP, a systemd credential, a URL on the kernel's command line, or the server that the machine
 * booted from. */
#include "firstboot/firstboot.h"

#include "firstboot/install.h"
#include "lib/base/cmdline.h"
#include "lib/node/network.h"

#define CREDENTIAL "/run/credentials/@system/space.settings"
#define SECONDS_BETWEEN 10
#define MAC_PLACEHOLDER "{mac}"

typedef struct Source {
        char name[400];
        Buffer text;
} Source;

static void source_done(Source *source) {
        buffer_done(&source->text);
}

static int read_file(const char *path, const char *name, Source *source, Fault *fault) {
        text_set(source->name, "%s", name);
        return fault_explain(fault, file_load(path, SETTINGS_FILE_MAX, &source->text), "read it");
}

static int download(const char *url, Source *source, Fault *fault) {
        Program fetch = FETCH_PROGRAM(url);
        const char *at = strchr(url, '@');

        /* The name is shown on the consoles, so it leaves out any password in the URL. */
        text_set(source->name, "%s", at ? at + 1 : url);
        buffer_done(&source->text);
        fetch.output = &source->text;
        return program_run(&fetch, fault);
}

static int download_by_mac(const char *pattern, const json_t *macs, Source *source, Fault *fault) {
        const char *placeholder = strstr(pattern, MAC_PLACEHOLDER);
        if (!placeholder)
                return download(pattern, source, fault);

        int r = fail(fault, FAULT_UNAVAILABLE, "this machine has no network card");
        for_each_text(mac, macs) {
                char *dashed = FORMAT("%s", mac);

                for (char *colon = strchr(dashed, ':'); colon; colon = strchr(colon, ':'))
                        *colon = '-';
                if (r < 0)
                        r = download(FORMAT("%.*s%s%s", (int) (placeholder - pattern), pattern, dashed,
                                            placeholder + strlen(MAC_PLACEHOLDER)),
                                     source, fault);
        }
        return r;
}

/* Returns 0 if there is no source at all. */
static int read_source(const json_t *macs, Source *source, Fault *fault) {
        auto_free char *url = cmdline_value("space.settings");
        char server[400];
        int r;

        /* Notepad adds .txt, and Windows hides it. */
        if (!file_exists(ESP_SETTINGS))
                (void) rename(ESP_SETTINGS ".txt", ESP_SETTINGS);

        if (file_exists(ESP_SETTINGS))
                r = read_file(ESP_SETTINGS, "space-node.conf on the ESP", source, fault);
        else if (file_exists(CREDENTIAL))
                r = read_file(CREDENTIAL, "the credential space.settings", source, fault);
        else if (url)
                r = download_by_mac(url, macs, source, fault);
        else if (file_read_line(AT_FDCWD, NETBOOT_SOURCE_FILE, server, sizeof(server)) >= 0) {
                r = download_by_mac(FORMAT("%s/" MAC_PLACEHOLDER ".conf", server), macs, source, fault);
                if (r < 0)
                        r = download(FORMAT("%s/space-node.conf", server), source, fault);
        } else
                return 0;
        return r < 0 ? r : 1;
}

static bool lists_this_machine(const SettingsFile *file, const json_t *macs) {
        for_each_text(mac, macs)
                if (array_has_text(file->sections, mac))
                        return true;
        return json_array_size(file->sections) == 0;
}

/* -EAGAIN if nothing was changed, and another try may do better. */
static int try_once(Source *source, Fault *fault) {
        auto_json json_t *macs = network_macs();
        auto_settings_file SettingsFile file = {};

        int r = read_source(macs, source, fault);
        if (r <= 0)
                return r < 0 ? -EAGAIN : 0;
        if (settings_parse(buffer_data(&source->text), source->text.size, macs, &file, fault) < 0)
                return -EAGAIN;

        /* A file with sections is a list of machines. Any other machine that boots on the same network must
         * be left alone. */
        if (!lists_this_machine(&file, macs)) {
                fault_set(fault, FAULT_NOT_FOUND,
                          "it has no section for this machine, whose MAC addresses are %s", JOIN(macs, ", "));
                return -EAGAIN;
        }

        auto_fd int lock = node_lock(fault);
        r = lock < 0 ? lock : setup_check(file.settings, fault);
        if (r == -EEXIST)
                return install_boot(field_text(file.settings, "install_disk"), fault);
        if (r < 0) {
                (void) settings_file_blame(&file, fault);
                return -EAGAIN;
        }

        r = setup_commit(file.settings, fault);
        return r < 0 ? r : setup_finish(file.settings, fault);
}

int unattended_run(Fault *fault) {
        (void) ATTEMPT("udevadm", "settle", "--timeout=60");

        for (; file_exists(CLAIM_CODE_FILE); sleep(SECONDS_BETWEEN)) {
                auto_cleanup(source_done) Source source = {};

                *fault = (Fault) {};
                int r = try_once(&source, fault);
                if (r >= 0 || (r == -EAGAIN && !file_exists(CLAIM_CODE_FILE)))
                        return 0;

                fault_ensure(fault, r);
                if (r == -EAGAIN && fault->kind == FAULT_CONFLICT)
                        continue;

                char text[1024];
                node_notice(text_set(text, "%s %s: %s",
                                     r == -EAGAIN ? "Nothing was changed. In" : "The set-up failed, with",
                                     source.name, fault->message));
                if (r != -EAGAIN)
                        return r;
        }
        return 0;
}
