/* admin_interface.c: the definition of io.space.Admin, which space-admin serves as root.
 *
 * Most methods are named after an operation of the management API, and take and return that operation's
 * bodies, whose nested objects src/api/schemas describes. space-api has by then dropped the nulls and
 * the fields that its schema does not know. sd-varlink refuses any field that is not listed here, and in a
 * rack the caller may be a node of an older release: so never remove a field, and make a new one optional. */
#include "lib/ipc/idl.h"

/* clang-format off */
#define JOB \
        OUT(id, STRING, REQUIRED, "The job's UUID."), \
        OUT(kind, STRING, REQUIRED, "What the job does, such as upgrade."), \
        OUT(state, STRING, REQUIRED, "running, restarting, succeeded or failed."), \
        OUT(step, STRING, REQUIRED, "What it is doing now."), \
        OUT(percent, INT, OPTIONAL, "How far that step has got, if that is known."), \
        OUT(error, STRING, OPTIONAL, "Why it failed."), \
        OUT(started_at, STRING, REQUIRED, "When it began."), \
        OUT(checks, OBJECT, OPTIONAL | ARRAY, "The self-test's results.")
#define SETTINGS \
        OUT(settings, OBJECT, REQUIRED, "The settings in force."), \
        OUT(reverts_at, STRING, OPTIONAL, "When an unconfirmed network change is undone.")
#define CERTIFICATE \
        OUT(uploaded, BOOL, REQUIRED, "Whether it is the operator's own."), \
        OUT(names, STRING, ARRAY, "The names that it covers."), \
        OUT(expires_at, STRING, REQUIRED, "When it expires."), \
        OUT(fingerprint, STRING, REQUIRED, "Its SHA-256, or that of the node's CA.")
#define OK OUT(ok, BOOL, REQUIRED, "Always true.")
#define REBOOT IN(reboot, BOOL, OPTIONAL, "Reboot into the new release. The default is true.")
#define PASSPHRASE IN(passphrase, STRING, REQUIRED, "The backup's passphrase.")
#define ADDRESS IN(address, STRING, OPTIONAL, "The address at which the other nodes reach this one.")

static SD_VARLINK_DEFINE_METHOD(GetNode,
        OUT(version, STRING, REQUIRED, "The running release."),
        OUT(hostname, STRING, REQUIRED, "The node's name."),
        OUT(machine_id, STRING, REQUIRED, "systemd's ID of the machine."),
        OUT(appliance, BOOL, REQUIRED, "False in a container."),
        OUT(addresses, STRING, ARRAY, "Its IP addresses."),
        OUT(network_cards, OBJECT, ARRAY, "Its network cards."),
        OUT(certificate, OBJECT, OPTIONAL, "The certificate that it serves."),
        OUT(hardware, OBJECT, ARRAY, "The findings of the hardware check."),
        OUT(slots, OBJECT, ARRAY, "The releases on the system disk."),
        OUT(upgrade, OBJECT, OPTIONAL, "The last upgrade."),
        OUT(system_disks, OBJECT, ARRAY, "The two system disks, if the state is mirrored."),
        OUT(pool, OBJECT, OPTIONAL, "The pool, if it is mounted."),
        OUT(job, OBJECT, OPTIONAL, "The running or last job."),
        OUT(warnings, STRING, ARRAY, "What needs an operator."));

static SD_VARLINK_DEFINE_METHOD(GetDiagnostics,
        OUT(files, STRING, MAP, "Texts by file name, with secrets blanked."));

static SD_VARLINK_DEFINE_METHOD(GetSettings, SETTINGS);

static SD_VARLINK_DEFINE_METHOD(ChangeSettings,
        IN(settings, OBJECT, REQUIRED, "The settings to change. Null restores a default."),
        IN(confirm_within, INT, OPTIONAL, "The seconds until a network change reverts."),
        SETTINGS);

static SD_VARLINK_DEFINE_METHOD(ConfirmSettings, SETTINGS);

static SD_VARLINK_DEFINE_METHOD(UploadCertificate,
        IN(certificate, STRING, REQUIRED, "The chain, in PEM."),
        IN(key, STRING, REQUIRED, "Its private key, in PEM."),
        CERTIFICATE);

static SD_VARLINK_DEFINE_METHOD(DropCertificate, CERTIFICATE);

static SD_VARLINK_DEFINE_METHOD(GetRecoveryKey,
        OUT(recovery_key, STRING, OPTIONAL, "The key that opens the encrypted disks."));

static SD_VARLINK_DEFINE_METHOD(ForgetRecoveryKey, OK);

static SD_VARLINK_DEFINE_METHOD(ListDisks,
        OUT(disks, OBJECT, ARRAY, "Each with its name, size and contents."));

static SD_VARLINK_DEFINE_METHOD(ChangePool,
        IN(disk, STRING, OPTIONAL, "The disk to add."),
        IN(replace, STRING, OPTIONAL, "The disk whose place it takes."),
        IN(mirror, BOOL, OPTIONAL, "Whether the pool is to be mirrored."),
        IN(erase, BOOL, OPTIONAL, "Use the disk although it holds data."),
        JOB);

static SD_VARLINK_DEFINE_METHOD(ScrubPool, OK);
static SD_VARLINK_DEFINE_METHOD(GetJob, JOB);

static SD_VARLINK_DEFINE_METHOD(UpgradeNode,
        IN(url, STRING, REQUIRED, "Where the update bundle is."),
        REBOOT,
        IN(proxy, STRING, OPTIONAL, "The URL of the node's proxy."),
        IN(sealed_proxy, STRING, OPTIONAL, "The same, sealed."),
        IN(trusted_cas, STRING, OPTIONAL, "More CAs to trust for the download, in PEM."),
        JOB);

static SD_VARLINK_DEFINE_METHOD(UploadBundle, REBOOT, JOB);
static SD_VARLINK_DEFINE_METHOD(RollBackNode, JOB);
static SD_VARLINK_DEFINE_METHOD(RebootNode, JOB);
static SD_VARLINK_DEFINE_METHOD(PowerOffNode, JOB);

static SD_VARLINK_DEFINE_METHOD(ResetNode,
        IN(hostname, STRING, REQUIRED, "The node's name, as a confirmation."),
        JOB);

static SD_VARLINK_DEFINE_METHOD(TestNode, JOB);
static SD_VARLINK_DEFINE_METHOD(BackUpNode, PASSPHRASE, JOB);

static SD_VARLINK_DEFINE_METHOD(RestoreNode,
        PASSPHRASE,
        IN(erase, BOOL, OPTIONAL, "Go ahead although the node has sandboxes."),
        JOB);

static SD_VARLINK_DEFINE_METHOD(InitRack, ADDRESS, JOB);

static SD_VARLINK_DEFINE_METHOD(CreateJoinToken,
        IN(expires_in, STRING, OPTIONAL, "A duration, such as 30m."),
        IN(uses, INT, OPTIONAL, "How many nodes may join with it."),
        OUT(token, STRING, REQUIRED, "The token."),
        OUT(expires_at, STRING, REQUIRED, "When it expires."),
        OUT(uses, INT, REQUIRED, "How many nodes may join with it."));

static SD_VARLINK_DEFINE_METHOD(AdmitNode,
        IN(token, STRING, REQUIRED, "The join token."),
        IN(node_id, STRING, REQUIRED, "The UUID of the node that joins."),
        OUT(files, STRING, MAP, "The keys that all nodes share, by name."),
        OUT(directory, OBJECT, REQUIRED, "Where the rack's nodes and database are."));

static SD_VARLINK_DEFINE_METHOD(JoinRack,
        IN(token, STRING, REQUIRED, "A join token of that rack."),
        ADDRESS,
        IN(erase, BOOL, OPTIONAL, "Go ahead although the node has sandboxes, volumes or templates."),
        JOB);

static SD_VARLINK_DEFINE_METHOD(KeepStandby, JOB);

static SD_VARLINK_DEFINE_METHOD(PromoteStandby,
        IN(key_hash, STRING, REQUIRED, "The SHA-256 of the caller's API key."),
        IN(has_database, BOOL, REQUIRED, "Whether space-api could check that key itself."),
        IN(force, BOOL, OPTIONAL, "Promote it even if it may lack commits that were acknowledged."),
        OUT(last_commit_at, STRING, OPTIONAL, "The time of the last commit that the standby got."),
        OUT(key_name, STRING, OPTIONAL, "The key's name, for the audit trail."));

static SD_VARLINK_DEFINE_METHOD(MoveDatabase,
        IN(hosts, STRING, ARRAY, "That server's addresses."),
        IN(ca, STRING, REQUIRED, "The CA of its certificate, in PEM."),
        IN(user, STRING, OPTIONAL, "A role there that may create roles and databases, if the server takes passwords."),
        IN(password, STRING, OPTIONAL, "That role's password, which is not kept."),
        JOB);

static SD_VARLINK_DEFINE_METHOD(CheckDatabase,
        IN(hosts, STRING, ARRAY, "The addresses of the operator's server."),
        IN(ca, STRING, REQUIRED, "The CA of its certificate, in PEM."),
        IN(by_password, BOOL, OPTIONAL, "The server takes passwords, and not certificates."));

static SD_VARLINK_DEFINE_METHOD(BackUpRack, JOB);
static SD_VARLINK_DEFINE_METHOD(RetireDatabase);

static SD_VARLINK_DEFINE_METHOD(Claim,
        IN(code, STRING, REQUIRED, "The code on the node's console."),
        IN(file, STRING, REQUIRED, "A settings file, in base64."),
        OUT(admin_key, STRING, OPTIONAL, "The first admin key, if the node made it."),
        OUT(recovery_key, STRING, OPTIONAL, "The recovery key, if the node is encrypted."),
        OUT(certificate, OBJECT, OPTIONAL, "The certificate that the node will serve."));

SD_VARLINK_DEFINE_INTERFACE(Admin, "io.space.Admin",
        SD_VARLINK_INTERFACE_COMMENT("Changes to the node itself. A job goes on after the reply."),
        LIST_METHOD(GetNode, "Describes the node."),
        LIST_METHOD(GetDiagnostics, "Collects logs and state for a support bundle."),
        LIST_METHOD(GetSettings, "Returns the settings."),
        LIST_METHOD(ChangeSettings, "Changes settings. A network change reverts unless it is confirmed."),
        LIST_METHOD(ConfirmSettings, "Keeps the network change that is on trial."),
        LIST_METHOD(UploadCertificate, "Serves the operator's own certificate."),
        LIST_METHOD(DropCertificate, "Goes back to a certificate from the node's CA."),
        LIST_METHOD(GetRecoveryKey, "Returns the recovery key, until it has been saved."),
        LIST_METHOD(ForgetRecoveryKey, "Notes that the recovery key has been saved."),
        LIST_METHOD(ListDisks, "Lists the machine's disks."),
        LIST_METHOD(ChangePool, "Begins to add or replace a disk of the pool, or to mirror it."),
        LIST_METHOD(ScrubPool, "Starts a scrub of the pool."),
        LIST_METHOD(GetJob, "Describes the running or last job since the boot."),
        LIST_METHOD(UpgradeNode, "Begins to download and install a release."),
        LIST_METHOD(UploadBundle, "Begins an upgrade. Passes sockets for the bundle and the outcome."),
        LIST_METHOD(RollBackNode, "Begins to go back to the older release."),
        LIST_METHOD(RebootNode, "Begins a reboot."),
        LIST_METHOD(PowerOffNode, "Begins a power-off."),
        LIST_METHOD(ResetNode, "Begins a factory reset."),
        LIST_METHOD(TestNode, "Begins the self-test of the egress policy."),
        LIST_METHOD(BackUpNode, "Begins a backup. Passes sockets for the archive and the outcome."),
        LIST_METHOD(RestoreNode, "Begins a restore. Passes sockets for the archive and the outcome."),
        LIST_METHOD(InitRack, "Founds a rack, or changes this node's address in its rack."),
        LIST_METHOD(CreateJoinToken, "Makes a token with which nodes can join through this one."),
        LIST_METHOD(AdmitNode, "Spends a join token, and returns the rack's keys."),
        LIST_METHOD(JoinRack, "Begins to join a rack."),
        LIST_METHOD(KeepStandby, "Begins to keep a standby of the rack's database on this node."),
        LIST_METHOD(PromoteStandby, "Makes this node's standby the rack's database."),
        LIST_METHOD(MoveDatabase, "Begins to move the rack's database to the operator's own server, or to change its hosts."),
        LIST_METHOD(CheckDatabase, "Logs in to the operator's server from this node, as each of the daemons."),
        LIST_METHOD(BackUpRack, "Begins a backup of the rack into its object store."),
        LIST_METHOD(RetireDatabase, "Stops this node's database server if another has replaced it."),
        LIST_METHOD(Claim, "Sets a new node up."));
/* clang-format on */
