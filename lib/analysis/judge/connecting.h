#pragma once

#include "rocesniff/analysis/follow/context.h"
#include "rocesniff/wire/cm.h"

// Connections that cannot be made, or do not last. `ends` goes from the client to the server.
namespace rocesniff::analysis {

// The handshake's last message has been sent again.
void note_repeat(Context& context, const FlowKey& ends, Handshake& handshake);
void note_progress(Context& context, const FlowKey& ends, Handshake& handshake, Handshake::Stage stage);
void note_rejection(Context& context, const FlowKey& ends, const Handshake& handshake, const wire::CmMessage& message,
                    bool by_client);
// The source of this flow has asked to disconnect.
void note_disconnect(Context& context, Slot slot);

}  // namespace rocesniff::analysis
