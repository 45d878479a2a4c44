"""Label Studio's network guard, opened just enough for it to call our backend on loopback."""

from ipaddress import IPv4Network

# Only the one account that we made can sign in.
ALONE = {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}

NOT_PUBLIC = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12"),
    *("192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"),
    *("::/3", "2001::/32", "2002::/16", "4000::/2", "8000::/1"),
    *map(str, IPv4Network("127.0.0.0/8").address_exclude(IPv4Network("127.0.0.1/32"))),
)
# Colleagues must not be able to send Label Studio into the private network around it.
WITH_A_TEAM = {
    "ML_BLOCK_LOCAL_IP": "true",
    "SSRF_PROTECTION_ENABLED": "true",
    "USE_DEFAULT_BANNED_SUBNETS": "false",
    "USER_ADDITIONAL_BANNED_SUBNETS": ",".join(NOT_PUBLIC),
}
