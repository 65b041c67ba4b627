output "url" {
  description = "The API, for SPACE_API_URL."
  value       = "https://${aws_lb.this.dns_name}"
}

output "ca" {
  description = "The CA of the API's certificate, for SPACE_CA_FILE."
  value       = data.kubernetes_config_map_v1.ca.data["ca.crt"]
}

output "admin_key" {
  description = "For SPACE_API_TOKEN."
  value       = kubernetes_secret_v1.this.data["admin-key"]
  sensitive   = true
}

output "egress_addresses" {
  description = "The addresses from which guests reach the internet."
  value       = [for address in aws_eip.nat : address.public_ip]
}
