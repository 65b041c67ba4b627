locals {
  # The release, its namespace and its service account.
  release = "space"

  values = {
    image          = var.image
    replicas       = var.replicas
    existingSecret = kubernetes_secret_v1.this.metadata[0].name
    nodeSelector   = aws_eks_node_group.sandboxes.labels
    tolerations    = [{ key = "space", value = "sandboxes", effect = "NoSchedule" }]
    service        = { type = "NodePort", nodePort = local.node_port }
    state          = { hostPath = "/var/lib/space" }
    pool           = { hostPath = "/dev/md/space" }
    store          = { url = "s3://${aws_s3_bucket.store.bucket}", region = var.region }
    database = {
      hosts    = [aws_db_instance.this.address]
      user     = aws_db_instance.this.username
      password = { secret = kubernetes_secret_v1.database.metadata[0].name }
      ca       = data.http.database_ca.response_body
    }
    # EKS waits 15 minutes for the pods of a machine that it replaces or removes.
    terminationGracePeriodSeconds = 840
  }

  # Helm merges maps, but would replace this list with the caller's.
  tls_names = concat([aws_lb.this.dns_name], try(var.values.settings.tls_names, []))
}

resource "kubernetes_namespace_v1" "this" {
  metadata {
    name   = local.release
    labels = { "pod-security.kubernetes.io/enforce" = "privileged" }
  }
}

# The format is that of a key, and serves for the rack's secret too.
resource "random_bytes" "secrets" {
  for_each = toset(["rack-secret", "admin-key", "metrics-key"])
  length   = 20
}

resource "kubernetes_secret_v1" "this" {
  metadata {
    name      = "space-keys"
    namespace = kubernetes_namespace_v1.this.metadata[0].name
  }

  data = { for name, bytes in random_bytes.secrets : name => "e2b_${bytes.hex}" }
}

resource "kubernetes_secret_v1" "database" {
  metadata {
    name      = "space-database"
    namespace = kubernetes_namespace_v1.this.metadata[0].name
  }

  data = { password = random_password.database.result }
}

# This ends when every pod has booted a guest, and the Job has set the store, the templates and the warm pools.
resource "helm_release" "this" {
  name          = local.release
  namespace     = kubernetes_namespace_v1.this.metadata[0].name
  chart         = "${path.module}/../helm/space"
  values        = [yamlencode(local.values), yamlencode(var.values), yamlencode({ settings = { tls_names = local.tls_names } })]
  wait_for_jobs = true
  timeout       = 1800 + 900 * var.replicas

  depends_on = [
    aws_eks_addon.coredns,
    aws_eks_pod_identity_association.this,
    aws_iam_role_policy.pod,
    aws_vpc_security_group_ingress_rule.database,
  ]
}

data "kubernetes_config_map_v1" "ca" {
  metadata {
    name      = "${helm_release.this.name}-ca"
    namespace = helm_release.this.namespace
  }

  depends_on = [helm_release.this]
}
