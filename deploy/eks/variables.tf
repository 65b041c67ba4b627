variable "name" {
  description = "Names the cluster, and begins the names of all else."
  type        = string
  default     = "space"

  validation {
    condition     = can(regex("^[a-z]([a-z0-9-]{0,22}[a-z0-9])?$", var.name))
    error_message = "The name takes up to 24 lower-case letters, digits and dashes, and begins with a letter."
  }
}

variable "region" {
  description = "The AWS region."
  type        = string
}

variable "zones" {
  description = "Two or more availability zones of that region, all of which offer the instance type."
  type        = list(string)

  validation {
    condition     = length(distinct(var.zones)) >= 2 && length(var.zones) <= 4
    error_message = "EKS and RDS need at least two zones, and the network has room for four."
  }
}

variable "image" {
  description = "The image that `make oci` built, in an ECR repository of this account."
  type        = string
}

variable "admin_cidrs" {
  description = "Who may reach the Kubernetes API. It must include the machine that runs OpenTofu."
  type        = list(string)

  validation {
    condition     = length(var.admin_cidrs) > 0 && !anytrue([for cidr in var.admin_cidrs : endswith(cidr, "/0")])
    error_message = "List your own ranges. With all of the internet, guests could reach the Kubernetes API too."
  }
}

variable "client_cidrs" {
  description = "Who may reach the sandboxes' API."
  type        = list(string)
}

variable "kubernetes_version" {
  description = "The version of EKS."
  type        = string
  default     = "1.34"
}

variable "instance_type" {
  description = "A type with KVM and an instance store. One that is not metal gets nested virtualization."
  type        = string
  default     = "m6id.metal"

  validation {
    condition     = can(regex("^([a-z][0-9][a-z]*d[a-z]*\\.metal.*|i[0-9][a-z]*\\.metal.*|[cmr]8id\\..+)$", var.instance_type)) && !can(regex("^[a-z]+[0-9]g", var.instance_type))
    error_message = "Sandboxes need an x86-64 type with KVM and NVMe, such as m6id.metal, i4i.metal or m8id.8xlarge."
  }
}

variable "replicas" {
  description = "How many pods run sandboxes, each on a machine of its own."
  type        = number
  default     = 2

  validation {
    condition     = var.replicas >= 2
    error_message = "An instance store ends with its machine, so sandboxes need a second pod to move to."
  }
}

variable "machines" {
  description = "How many machines there are for those pods; by default as many. To scale in, lower replicas first."
  type        = number
  default     = null
}

variable "database_class" {
  description = "The class of the RDS instance. It must allow 24 connections for each pod."
  type        = string
  default     = "db.m6g.large"
}

variable "secret_arns" {
  description = "The secrets in Secrets Manager that the pods may read, for credentials."
  type        = list(string)
  default     = []
}

variable "values" {
  description = "More of the chart's values, such as warmPools, templates, organizations and settings."
  type        = any
  default     = {}
}

variable "protect_data" {
  description = "Whether `tofu destroy` stops at the database and at a bucket that is not empty."
  type        = bool
  default     = true
}
