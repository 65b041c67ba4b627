/* setup.c: takes a node from validated settings to working. The wizard, the settings file and the API all end
 * here. */
#include "firstboot/firstboot.h"

#include <sys/stat.h>

#include "firstboot/install.h"
#include "lib/base/encoding.h"
#include "lib/base/uuid.h"
#include "lib/model/api_key.h"
#include "lib/node/blockdev.h"
#include "lib/node/network.h"
#include "lib/node/state.h"
#include "lib/node/storage.h"

#define FIRST_BOOT_FLAG RUNTIME "/first-boot"

int setup_check(json_t *settings, Fault *fault) {
        if (node_is_set_up() || (!node_is_installer() && state_exists()))
                return fail(fault, FAULT_CONFLICT, "this node is set up already");

        int r = network_check(settings, fault);
        if (r >= 0)
                r = install_check(settings, fault);
        return r < 0 || is_mount_point(STATE) ? r : storage_check(settings, fault);
}

/* Leaves the hash of the first admin key in a file. The database does not exist yet, and space-setup reads
 * the file once it has made that. */
static int leave_first_key(const json_t *settings) {
        Secret secret = secret_new();
        const char *given = field_text(settings, "admin_key"),
                   *given_hash = field_text(settings, "admin_key_sha256");
        const char *key = given ? given : FORMAT(KEY_PREFIX "%.*s", KEY_HEX_DIGITS, secret.text);
        Digest hash = sha256_hex(key, strlen(key));
        auto_json json_t *record = json_pack("{ss ss}", "hash", given_hash ? given_hash : hash.text, "prefix",
                                             given_hash ? KEY_PREFIX : FORMAT("%.*s", KEY_SHOWN_LENGTH, key));

        (void) mkdir(STATE "/postgresql", 0700);
        int r = file_replace_json(FIRST_KEY_FILE, record);
        if (r >= 0 && (chown(STATE "/postgresql", POSTGRES_ID, POSTGRES_ID) < 0 ||
                       chown(FIRST_KEY_FILE, POSTGRES_ID, POSTGRES_ID) < 0))
                r = negative_errno();
        return r < 0 || given || given_hash ? r : file_replace(ADMIN_KEY_UNSEEN, key, 0600, 0);
}

static int leave_join_request(const json_t *settings) {
        auto_json json_t *request = json_pack("{sO sO*}", "token", field(settings, "join_token"), "address",
                                              field(settings, "rack_address"));

        return file_replace_json(JOIN_REQUEST_FILE, request);
}

/* The settings file is overwritten, because it may hold the admin key and FAT keeps what is merely
 * deleted. */
static void destroy_settings_file(void) {
        if (file_exists(ESP_SETTINGS))
                (void) ATTEMPT("shred", "--iterations=1", "--remove=unlink", ESP_SETTINGS);
        sync();
}

int setup_commit(const json_t *settings, Fault *fault) {
        static const char *const drafts[] = { SETTINGS_FILE,    FIRST_KEY_FILE,    ADMIN_KEY_UNSEEN,
                                              POOL_ID_FILE,     RECOVERY_KEY_FILE, RECOVERY_KEY_UNSAVED,
                                              JOIN_REQUEST_FILE };
        auto_json json_t *kept = settings_without(settings, SETTING_ONCE);

        if (field(settings, "install_disk"))
                return install_write(settings, fault);

        (void) unlink(IDENTITY "/ssh_host_key.new");
        int r = RUN(fault, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f",
                    IDENTITY "/ssh_host_key.new");
        if (r >= 0)
                r = checked(rename(IDENTITY "/ssh_host_key.new", IDENTITY "/ssh_host_key"));
        (void) unlink(IDENTITY "/ssh_host_key.new.pub");
        if (r >= 0)
                r = leave_first_key(settings);
        if (r >= 0 && field(settings, "join_token"))
                r = leave_join_request(settings);
        if (r >= 0)
                r = file_replace_json(SETTINGS_FILE, kept);
        if (r >= 0 && !is_mount_point(STATE))
                r = storage_create(settings, fault);
        node_notice(NULL);

        if (r < 0 && !state_exists()) {
                for (size_t i = 0; i < ELEMENTSOF(drafts); i++)
                        (void) file_remove(drafts[i]);
                return fault_explain(fault, r, "set the node up");
        }

        (void) file_remove(CLAIM_CODE_FILE);
        (void) file_replace(FIRST_BOOT_FLAG, "", 0600, 0);
        destroy_settings_file();
        return r;
}

int setup_finish(const json_t *settings, Fault *fault) {
        if (!field(settings, "install_disk"))
                return boot_activate(fault);
        return install_boot(field_text(settings, "install_disk"), fault);
}

json_t *setup_unseen_secrets(void) {
        Name admin, recovery;
        bool has_admin = file_read_line(AT_FDCWD, ADMIN_KEY_UNSEEN, admin.text, sizeof(admin.text)) >= 0;

        return json_pack("{ss* ss*}", "admin_key", has_admin ? admin.text : NULL, "recovery_key",
                         file_exists(RECOVERY_KEY_UNSAVED) && file_exists(FIRST_BOOT_FLAG)
                                 ? recovery_key_load(&recovery)
                                 : NULL);
}

void setup_forget_secrets(const json_t *shown) {
        if (field(shown, "admin_key"))
                (void) file_remove(ADMIN_KEY_UNSEEN);
        if (field(shown, "recovery_key"))
                (void) file_remove(RECOVERY_KEY_UNSAVED);
}
