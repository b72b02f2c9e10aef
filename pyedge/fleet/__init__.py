"""Many devices: signed models, updates over MQTT, and one model moved to many instruments."""
