#pragma once

#include <string>

#include "rocesniff/store/recorder/contents.h"
#include "rocesniff/store/recorder/inbox.h"
#include "rocesniff/store/store.h"

// The JSON beside each saved pcap. incident.cpp reads it back.
namespace rocesniff::store {

std::string incident_document(const PendingIncident& pending, const Contents::Span& span);
std::string snapshot_document(const FileName& name, const Contents::Span& span, const PortJournalState& port_state,
                              const SnapshotRequest& request);
// With the keys of another object added. If either is not an object, `document` comes back as it is.
std::string with_description(const std::string& document, const std::string& description);

}  // namespace rocesniff::store
