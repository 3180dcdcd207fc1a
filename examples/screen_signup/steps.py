"""Scores the risk of a sign-up. A check raises if it cannot read what it is given."""

from email.headerregistry import Address
from ipaddress import ip_address, ip_network

DISPOSABLE_DOMAINS = {"throwaway.example", "tenminutes.example"}
PROXIES = ip_network("203.0.113.0/24")


def email_risk(email):
    return 40 if Address(addr_spec=email).domain.lower() in DISPOSABLE_DOMAINS else 0


def network_risk(ip):
    return 35 if ip_address(ip) in PROXIES else 0
