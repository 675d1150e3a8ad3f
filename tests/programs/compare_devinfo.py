"""Usage: compare_devinfo.py CORDMA_INFO. Fails unless its JSON agrees with `ibv_devinfo -v`."""

import ipaddress
import json
import re
import subprocess
import sys

# Ours, and the label that ibv_devinfo has for it.
DEVICE_NUMBERS = {"vendor_id": "vendor_id", "vendor_part_id": "vendor_part_id",
                  "hardware_version": "hw_ver"}
PORT_NUMBERS = {"max_mtu": "max_mtu", "active_mtu": "active_mtu", "lid": "port_lid",
                "subnet_manager_lid": "sm_lid", "lid_mask_count": "port_lmc",
                "max_message_size": "max_msg_sz", "gid_table_size": "gid_tbl_len",
                "pkey_table_size": "pkey_tbl_len"}
LEAST_LIMITS_IN_COMMON = 28


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def fields_in(section):
    """The first word after each label, the first time that it comes."""
    return dict(reversed(re.findall(r"^\s*(\w+):[ \t]+(\S+)", section, re.M)))


def agree(what, ours, theirs):
    if ours != theirs:
        sys.exit(f"{what}: cordma-info has {ours!r}, and ibv_devinfo {theirs!r}")


def compare_port(port, section):
    theirs = fields_in(section)
    for name, label in PORT_NUMBERS.items():
        agree(name, port[name], int(theirs[label], 0))
    agree("state", "PORT_" + port["state"].upper(), theirs["state"])
    agree("link layer", port["link_layer"], theirs["link_layer"])
    agree("width", port["width"], theirs["active_width"])
    if "phys_state" in theirs:  # not on iWARP
        agree("physical state", port["physical_state"].upper(), theirs["phys_state"])
    # Its figure for a lane is the one or the other, rounded.
    lanes = int(port["width"][:-1])
    rates = port["throughput_gbps"] / lanes, port["signalling_gbps"] / lanes
    agree(f"speed in {rates}", True, rates[0] <= float(theirs["active_speed"]) <= rates[1])
    listed = re.findall(r"GID\[ *(\d+)\]:\s+([0-9a-f:.]+)(?:, (.*))?", section)
    agree("GIDs",
          [(each["index"], ipaddress.ip_address(each["gid"]), each["type"]) for each in port["gids"]],
          [(int(index), ipaddress.ip_address(gid), kind or "InfiniBand")
           for index, gid, kind in listed])


def compare_device(device, section):
    head, *ports = re.split(r"^\s+port:\s+\d+$", section, flags=re.M)
    theirs = fields_in(head)
    agree("node GUID", device["node_guid"], theirs["node_guid"])
    agree("system GUID", device["system_image_guid"], theirs["sys_image_guid"])
    agree("transport", device["transport"], theirs["transport"])
    agree("firmware", device["firmware"], theirs.get("fw_ver", ""))
    for name, label in DEVICE_NUMBERS.items():
        agree(name, device[name], int(theirs[label], 0))
    agree("flags", device["capability_bits"],
          int(theirs["device_cap_flags"], 0) | int(theirs["device_cap_flags_ex"], 0))
    flags = re.search(r"device_cap_flags:.*\n((?:\s+[A-Z_0-9]+\n)*)", head).group(1).lower().split()
    agree("flags that we lack", set(), set(flags) - set(device["capabilities"]))
    scopes = {"ATOMIC_NONE": "none", "ATOMIC_HCA": "device", "ATOMIC_GLOB": "global"}
    agree("atomics", device["atomics"], scopes[theirs["atomic_cap"]])
    numbers = device["limits"] | device["masks"]
    common = [name for name in numbers if re.match(r"\d", theirs.get(name, ""))]
    agree("enough limits in common", True, len(common) >= LEAST_LIMITS_IN_COMMON)
    for name in common:
        agree(name, numbers[name], int(re.match(r"0x[0-9a-fA-F]+|\d+", theirs[name]).group(), 0))
    agree("ports", len(device["ports"]), len(ports))
    for port, text in zip(device["ports"], ports):
        compare_port(port, text)


def main():
    devices = json.loads(output_of(sys.argv[1], "--json"))["devices"]
    sections = {each.split()[0]: each for each in output_of("ibv_devinfo", "-v").split("hca_id:")[1:]}
    agree("devices", [each["name"] for each in devices], sorted(sections))
    for device in devices:
        compare_device(device, sections[device["name"]])


main()
