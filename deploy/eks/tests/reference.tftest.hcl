# Every provider is mocked, so this shows how the parts are joined, and not what AWS makes of them.

mock_provider "aws" {
  mock_data "aws_partition" { defaults = { partition = "aws" } }
  mock_resource "aws_iam_role" { defaults = { arn = "arn:aws:iam::123456789012:role/mock" } }
  mock_resource "aws_launch_template" { defaults = { id = "lt-1", latest_version = 1 } }
  mock_resource "aws_s3_bucket" { defaults = { arn = "arn:aws:s3:::space-1", bucket = "space-1" } }
  mock_resource "aws_db_instance" { defaults = { address = "db.test" } }
  mock_resource "aws_eks_node_group" {
    defaults = { resources = [{ autoscaling_groups = [{ name = "machines" }], remote_access_security_group_id = "" }] }
  }
  mock_resource "aws_eks_cluster" {
    defaults = { arn = "arn:aws:eks:eu-west-1:123456789012:cluster/space", certificate_authority = [{ data = "" }] }
  }
  mock_resource "aws_lb" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/net/space/1", dns_name = "lb.test" }
  }
  mock_resource "aws_lb_target_group" {
    defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/space/1" }
  }
}
mock_provider "http" {
  mock_data "http" { defaults = { response_body = "-----BEGIN CERTIFICATE-----\n" } }
}
mock_provider "kubernetes" {
  mock_data "kubernetes_config_map_v1" { defaults = { data = { "ca.crt" = "the CA" } } }
}
mock_provider "helm" {}
mock_provider "random" {}

variables {
  region       = "eu-west-1"
  zones        = ["eu-west-1a", "eu-west-1b"]
  image        = "registry.test/space-node:1"
  admin_cidrs  = ["192.0.2.0/24"]
  client_cidrs = ["198.51.100.0/24"]
}

run "defaults" {
  assert {
    condition = toset(flatten([for each in jsondecode(aws_iam_role_policy.pod.policy).Statement : each.Resource])) == toset([
      "arn:aws:s3:::space-1", "arn:aws:s3:::space-1/*",
    ])
    error_message = "The pods may use more than their bucket."
  }

  assert {
    condition     = alltrue([for each in aws_launch_template.this : each.metadata_options[0].http_put_response_hop_limit == 1])
    error_message = "A pod could take its machine's role."
  }

  assert {
    condition     = length(aws_launch_template.this["sandboxes"].cpu_options) == 0
    error_message = "A metal machine takes no options for its CPU."
  }

  assert {
    condition     = strcontains(base64decode(aws_launch_template.this["sandboxes"].user_data), "--create ${local.values.pool.hostPath} ")
    error_message = "The pool is not the disk that the machine makes."
  }

  assert {
    condition     = length(distinct([for subnet in concat(values(aws_subnet.public), values(aws_subnet.private)) : subnet.cidr_block])) == 4
    error_message = "Two subnets have the same range."
  }

  assert {
    condition     = !strcontains(join("", helm_release.this.values), nonsensitive(random_password.database.result))
    error_message = "The database's password is among the values, which Helm stores in the clear."
  }

  assert {
    condition     = output.url == "https://lb.test" && output.ca == "the CA"
    error_message = "The outputs do not lead to the API."
  }
}

run "with_options" {
  variables {
    instance_type = "m8id.8xlarge"
    secret_arns   = ["arn:aws:secretsmanager:eu-west-1:123456789012:secret:agents/*"]
    values        = { settings = { tls_names = ["space.example.com"] } }
  }

  assert {
    condition     = aws_launch_template.this["sandboxes"].cpu_options[0].nested_virtualization == "enabled"
    error_message = "A virtual machine has no KVM without this."
  }

  assert {
    condition     = toset(jsondecode(aws_iam_role_policy.pod.policy).Statement[2].Resource) == toset(var.secret_arns)
    error_message = "The pods cannot read the secrets."
  }

  assert {
    condition     = yamldecode(helm_release.this.values[2]).settings.tls_names == ["lb.test", "space.example.com"]
    error_message = "The certificate lacks one of its names."
  }
}

run "mistakes" {
  command = plan

  variables {
    instance_type = "m6gd.metal"
    admin_cidrs   = ["0.0.0.0/0"]
    replicas      = 1
  }

  expect_failures = [var.instance_type, var.admin_cidrs, var.replicas]
}
