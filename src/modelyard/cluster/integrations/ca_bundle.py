from modelyard.cluster.integrations.contracts import Integration

INTEGRATION = Integration(is_on=lambda settings: settings.integrations.ca_bundle)
