/* member.c: keeps a node's membership of a rack, and issues the certificates with which it talks to the other
 * nodes and the database. */
#include "lib/node/member.h"

#include <openssl/hmac.h>
#include <sys/stat.h>

#include "lib/base/log.h"
#include "lib/base/uuid.h"
#include "lib/pki/pair.h"
#include "lib/rack/endpoint.h"

#define DATABASE_DROP_INS "/run/systemd/system/space-postgresql.service.d"
#define DATABASE_NETWORK "[Service]\nPrivateNetwork=no\nRestrictAddressFamilies=AF_INET AF_INET6 AF_NETLINK\n"

int member_require(Fault *fault) {
        return node_is_member() ? 0
                                : fail(fault, FAULT_PRECONDITION,
                                       "this node is in no rack; 'spacectl rack init' founds one");
}

json_t *member_load(void) {
        return json_load_file(RACK_FILE, 0, NULL);
}

int member_change(json_t *changes, Fault *fault) {
        auto_json json_t *member = json_merge(member_load() ?: json_object(), changes),
                         *settings = node_settings();

        int r = member ? file_replace_json(RACK_FILE, member) : -ENOMEM;
        return r < 0 ? fault_explain(fault, r, "store the node's place in its rack")
                     : member_publish(settings, fault);
}

int member_make_ca(void) {
        auto_fd int directory = directory_ensure(AT_FDCWD, RACK, 0700);
        auto_buffer Buffer text = {};
        auto_pair Pair ca = {};
        Secret mark = secret_new();

        if (directory < 0 || file_exists(RACK_CA_FILE))
                return MIN(directory, 0);

        int r = pair_issue(NULL,
                           &(CertificateSpec) { FORMAT("SPACE rack CA %.12s", mark.text),
                                                .days_back = CA_DAYS_BACK, .days = CA_DAYS },
                           &ca)
                        ? pair_format(&ca, NULL, &text)
                        : -ENOMEM;
        return r < 0 ? r : file_replace(RACK_CA_FILE, buffer_data(&text), 0600, 0);
}

static int issue(const Pair *ca, const char *file, const char *common_name, const char *names, gid_t group) {
        auto_buffer Buffer text = {};
        auto_pair Pair pair = {};

        int r = pair_issue(ca,
                           &(CertificateSpec) { common_name, names, .days_back = CA_DAYS_BACK,
                                                .days = CA_DAYS, .is_client_too = true },
                           &pair)
                        ? pair_format(&pair, NULL, &text)
                        : -EINVAL;
        return r < 0 ? r
                     : file_replace(FORMAT(RACK_RUNTIME "/%s.pem", file), buffer_data(&text), 0640, group);
}

static int issue_for_database(const Pair *ca, const json_t *member) {
        const char *hosts[] = { field_text(member, "address"), field_text(member, "shared_name") };
        auto_buffer Buffer names = {};

        int r = buffer_printf(&names, "IP:127.0.0.1");
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(hosts); i++)
                if (hosts[i])
                        r = buffer_printf(&names, ",%s:%s", host_is_address(hosts[i]) ? "IP" : "DNS",
                                          hosts[i]);
        return r < 0 ? r : issue(ca, "database", "database", buffer_data(&names), POSTGRES_ID);
}

static int write_certificates(const json_t *member) {
        static const char *const roles[] = { DATABASE_ROLES };
        const char *node = field_text(member, "node");
        auto_buffer Buffer text = {}, public_part = {};
        auto_pair Pair ca = {};

        int r = file_load(RACK_CA_FILE, MIB, &text);
        if (r >= 0)
                r = pair_parse(buffer_data(&text), buffer_data(&text), &ca)
                            ? pair_format(&(Pair) { .certificate = ca.certificate }, NULL, &public_part)
                            : -EBADMSG;
        if (r >= 0)
                r = file_replace(RACK_CA_CERTIFICATE, buffer_data(&public_part), 0644, 0);
        if (r >= 0)
                r = issue(&ca, "node", node, FORMAT("DNS:%s" NODE_NAME_SUFFIX, node), LINK_ID);
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(roles); i++)
                r = issue(&ca, roles[i], roles[i], "DNS:role.invalid", LINK_ID);
        if (r >= 0)
                r = issue(&ca, "space-standby", "space-standby", "DNS:role.invalid", POSTGRES_ID);
        return r < 0 ? r : issue_for_database(&ca, member);
}

/* The key's bytes are taken as the file has them, so that no release of OpenSSL encodes them otherwise. */
int member_derive(const char *purpose, Digest *ret) {
        auto_buffer Buffer text = {};
        unsigned char *key = NULL, mac[SHA256_DIGEST_LENGTH];
        long size = 0;

        int r = file_load(RACK_CA_FILE, MIB, &text);
        if (r < 0)
                return r;

        auto_bio BIO *in = BIO_new_mem_buf(buffer_data(&text), (int) text.size);
        bool is_done = in && PEM_bytes_read_bio(&key, &size, NULL, PEM_STRING_EVP_PKEY, in, NULL, "") &&
                       HMAC(EVP_sha256(), key, (int) size, (const unsigned char *) purpose, strlen(purpose),
                            mac, NULL);
        OPENSSL_clear_free(key, (size_t) size);
        if (is_done)
                hex_encode(mac, sizeof(mac), ret->text);
        return is_done ? 0 : -EBADMSG;
}

int member_password(const char *user, Digest *ret) {
        return member_derive(FORMAT("database password of %s", user), ret);
}

static int write_passwords(void) {
        static const char *const users[] = { DATABASE_ROLES };
        auto_json json_t *passwords = json_object();

        for (size_t i = 0; i < ELEMENTSOF(users); i++) {
                Digest password;

                int r = member_password(users[i], &password);
                if (r < 0 || json_object_set_new(passwords, users[i], json_string(password.text)) < 0)
                        return r < 0 ? r : -ENOMEM;
        }

        auto_free char *text = json_dumps(passwords, 0);
        return text ? file_replace(DATABASE_PASSWORDS_FILE, text, 0640, LINK_ID) : -ENOMEM;
}

static int write_flags(bool hosts_database) {
        int r = file_replace(hosts_database ? HOSTS_DATABASE_FLAG : NO_DATABASE_FLAG, "", 0644, 0);

        return r < 0 ? r : file_remove(hosts_database ? NO_DATABASE_FLAG : HOSTS_DATABASE_FLAG);
}

/* PostgreSQL's unit has no network. A drop-in gives it one where the server is a rack's. */
static int give_database_a_network(Fault *fault) {
        if (file_exists(DATABASE_DROP_INS "/with-rack.conf"))
                return 0;

        (void) mkdir(DATABASE_DROP_INS, 0755);
        int r = file_replace(DATABASE_DROP_INS "/with-rack.conf", DATABASE_NETWORK, 0644, 0);
        return r < 0 ? r : RUN(fault, "systemctl", "daemon-reload");
}

/* A name may come to lead to any of the node's addresses, so it opens the ports on all of them. */
static int open_ports(const json_t *member) {
        const char *address = field_text(member, "address");
        const char *match = host_is_address(address)
                                    ? FORMAT("%s daddr %s ", strchr(address, ':') ? "ip6" : "ip", address)
                                    : "";

        (void) mkdir(RUNTIME "/firewall", 0755);
        return file_replace(RUNTIME "/firewall/rack.nft",
                            FORMAT("add rule inet host services %stcp dport { 5432, 7443 } accept\n", match),
                            0644, 0);
}

int member_publish(const json_t *settings, Fault *fault) {
        auto_json json_t *member = member_load();
        Name hostname = node_hostname(settings);

        if (!member)
                return 0;

        json_object_set_new(member, "name", json_string(hostname.text));
        auto_free char *text = json_dumps(member, 0);
        (void) mkdir(RACK_RUNTIME, 0755);

        int r = text ? write_certificates(member) : -ENOMEM;
        if (r >= 0)
                r = write_passwords();
        if (r >= 0)
                r = write_flags(field_bool(member, "hosts_database"));
        if (r >= 0 && field_bool(member, "hosts_database"))
                r = give_database_a_network(fault);
        if (r >= 0 && node_is_appliance())
                r = open_ports(member);
        if (r >= 0)
                r = file_replace(MEMBER_FILE, text, 0644, 0);
        if (r >= 0)
                r = file_replace(MEMBER_ID_FILE, field_text(member, "node"), 0644, 0);
        return fault_explain(fault, r, "prepare the node for its rack");
}

const SharedFile shared_files[] = {
        { "rack_ca", RACK_CA_FILE, 0 },
        { "api_ca", IDENTITY "/ca.pem", 0 },
        { "interception_ca", STATE "/egress/interception-ca.pem", EGRESS_ID },
        { "sealing_key", STATE "/egress/sealing-key.pem", EGRESS_ID },
        {},
};

int member_put_file(const char *path, const char *text, uid_t owner, Fault *fault) {
        const char *id = FORMAT("%u", owner);

        int r = RUN(fault, "install", "--directory", "--mode=700", "--owner", id, "--group", id,
                    FORMAT("%.*s", (int) (strrchr(path, '/') - path), path));
        if (r >= 0)
                r = file_replace(path, text, 0600, 0);
        return r < 0 ? r : checked(chown(path, owner, owner));
}

int member_resume_join(Fault *fault) {
        auto_json json_t *joining = json_load_file(JOINING_FILE, 0, NULL);

        if (!joining)
                return 0;

        log_info("Joining a rack");
        int r = RUN(fault, "rm", "--recursive", "--force", STATE "/postgresql", STATE "/egress", LINK_STATE,
                    POOL "/machines", POOL "/snapshots", POOL "/volumes", POOL "/blobs",
                    IDENTITY "/server.pem", ADMIN_KEY_UNSEEN, JOIN_REQUEST_FILE);
        for (const SharedFile *file = shared_files; r >= 0 && file->name; file++)
                r = member_put_file(file->path, field_text(field(joining, "files"), file->name), file->owner,
                                    fault);
        if (r >= 0)
                r = member_put_file(NODE_ID_FILE, field_text(joining, "node"), WORKER_ID, fault);
        if (r >= 0)
                r = RUN(fault, "install", "--directory", "--mode=700", "--owner=postgres", "--group=postgres",
                        STATE "/postgresql");
        if (r >= 0)
                r = member_change(json_pick(joining, "node", "address", "directory"), fault);
        if (r >= 0)
                r = RUN(fault, "sync", "--file-system", STATE, POOL);
        return fault_explain(fault, r < 0 ? r : file_remove(JOINING_FILE), "join the rack");
}
