locals {
  private_subnets = [for association in aws_route_table_association.private : association.subnet_id]
  cluster_group   = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
}

resource "aws_eks_cluster" "this" {
  name                          = var.name
  version                       = var.kubernetes_version
  role_arn                      = aws_iam_role.cluster.arn
  bootstrap_self_managed_addons = false

  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = true
  }

  vpc_config {
    subnet_ids              = local.private_subnets
    endpoint_private_access = true
    public_access_cidrs     = var.admin_cidrs
  }

  depends_on = [aws_iam_role_policy_attachment.cluster]
}

# A machine is not ready without these.
resource "aws_eks_addon" "on_every_machine" {
  for_each     = toset(["eks-pod-identity-agent", "kube-proxy", "vpc-cni"])
  cluster_name = aws_eks_cluster.this.name
  addon_name   = each.key
}

resource "aws_eks_addon" "coredns" {
  cluster_name = aws_eks_node_group.system.cluster_name
  addon_name   = "coredns"
}

# With one hop, no pod can take its machine's role from the metadata service.
resource "aws_launch_template" "this" {
  for_each    = toset(["system", "sandboxes"])
  name_prefix = "${var.name}-${each.key}-"
  user_data = each.key != "sandboxes" ? null : base64encode(join("\n", [
    "MIME-Version: 1.0", "Content-Type: multipart/mixed; boundary=part", "",
    "--part", "Content-Type: text/x-shellscript", "", file("${path.module}/prepare-machine.sh"), "--part--", "",
  ]))

  metadata_options {
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  block_device_mappings {
    device_name = "/dev/xvda"

    ebs {
      volume_type = "gp3"
      volume_size = 50
      encrypted   = true
    }
  }

  dynamic "cpu_options" {
    for_each = each.key == "sandboxes" && !strcontains(var.instance_type, ".metal") ? [1] : []

    content {
      nested_virtualization = "enabled"
    }
  }
}

# The cluster's DNS stays off the machines that run guests.
resource "aws_eks_node_group" "system" {
  cluster_name    = aws_eks_cluster.this.name
  node_group_name = "system"
  node_role_arn   = aws_iam_role.machine.arn
  subnet_ids      = local.private_subnets
  ami_type        = "AL2023_x86_64_STANDARD"
  instance_types  = ["t3.medium"]

  launch_template {
    id      = aws_launch_template.this["system"].id
    version = aws_launch_template.this["system"].latest_version
  }

  scaling_config {
    min_size     = 2
    desired_size = 2
    max_size     = 2
  }

  depends_on = [aws_iam_role_policy_attachment.machine, aws_eks_addon.on_every_machine]
}

resource "aws_eks_node_group" "sandboxes" {
  cluster_name    = aws_eks_cluster.this.name
  node_group_name = "sandboxes"
  node_role_arn   = aws_iam_role.machine.arn
  subnet_ids      = local.private_subnets
  ami_type        = "AL2023_x86_64_STANDARD"
  instance_types  = [var.instance_type]
  labels          = { space = "sandboxes" }

  taint {
    key    = "space"
    value  = "sandboxes"
    effect = "NO_SCHEDULE"
  }

  launch_template {
    id      = aws_launch_template.this["sandboxes"].id
    version = aws_launch_template.this["sandboxes"].latest_version
  }

  scaling_config {
    min_size     = 2
    desired_size = coalesce(var.machines, var.replicas)
    max_size     = coalesce(var.machines, var.replicas) + 1
  }

  update_config {
    max_unavailable = 1
  }

  depends_on = [aws_iam_role_policy_attachment.machine, aws_eks_addon.on_every_machine]
}
