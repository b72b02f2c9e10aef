"""Making the links that a file names. A protocol's library is imported only if it is used."""

from pyedge.gateway.config_file import ConfigFile
from pyedge.gateway.links import Link
from pyedge.gateway.wiring import Wiring


def make_links(config: ConfigFile, wirings: dict[str, Wiring]) -> dict[str, Link]:
    settings, links = config.settings, list[Link]()
    for name, modbus in settings.modbus.items():
        if modbus.role == "server":
            from pyedge.gateway.links.modbus_server import ModbusServer

            links.append(ModbusServer(f"modbus.{name}", modbus))
        else:
            from pyedge.gateway.links.modbus import ModbusClient

            links.append(ModbusClient(f"modbus.{name}", modbus))
    for name, opcua in settings.opcua.items():
        from pyedge.gateway.links.opcua import OpcUaClient, node_id

        with config.at("opcua", name):
            links.append(OpcUaClient(f"opcua.{name}", opcua, config.store_path.with_suffix("")))
        for point in (p for w in wirings.values() for p in (*w.inputs, *w.outputs) if p.tag.node):
            with config.at(*point.place):
                node_id(point.tag)
    if settings.mqtt:
        from pyedge.gateway.links.mqtt import Broker

        with config.at("mqtt"):
            links.append(Broker(settings.mqtt, config.name))
    return {link.name: link for link in links}
