"""Audits of a server's settings. Each knows nothing of the others."""

from ipaddress import ip_address

WEB_PORTS = {80, 443}


def audit_tls(versions):
    return outcome("tls", [f"TLS {version} is obsolete" for version in versions if version in {"1.0", "1.1"}])


def audit_network(listeners):
    exposed = {listener["port"] for listener in listeners if not ip_address(listener["address"]).is_loopback}
    return outcome("network", [f"port {port} is open to the network" for port in sorted(exposed - WEB_PORTS)])


def audit_accounts(admins):
    return outcome(
        "accounts", [f"{admin['email']} has no second factor" for admin in admins if not admin["two_factor"]]
    )


def outcome(audit, findings):
    return {"passed": {audit: not findings}, "findings": findings}
