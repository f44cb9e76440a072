// Completion queues and their channels.
#include <rdma/mlx4-abi.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_rxe.h>

#include <bit>

#include "card/poll_watch.h"
#include "card/uverbs.h"

namespace rocesniff::simnic {
namespace {

void locate_cq_ring(const Command& command, Cq& cq) {
  const auto place = [&cq](const auto& given, std::uint32_t entry_size) {
    cq.ring = reinterpret_cast<std::uint8_t*>(given.buf_addr);
    cq.doorbell = reinterpret_cast<std::uint32_t*>(given.db_addr);
    cq.entry_size = entry_size;
  };
  if (cq.driver == Driver::kMlx4) place(command.driver_request<mlx4_ib_create_cq>(), Device::kMlx4CqeSize);
  if (cq.driver != Driver::kMlx5) return;
  const auto given = command.driver_request<mlx5_ib_create_cq>();
  place(given, given.cqe_size);
}

}  // namespace

int uverbs::create_comp_channel(const Command& command) {
  if (const int error = command.refusal(Call::kCreateCompChannel)) return error;
  EventFile channel;
  if (const int error = open_event_file(command.context, channel, sizeof(ib_uverbs_comp_event_desc))) return error;
  command.reply(ib_uverbs_create_comp_channel_resp{static_cast<std::uint32_t>(channel.reader())});
  command.context.channels.push_back(std::move(channel));
  return 0;
}

int uverbs::create_cq(const Command& command) {
  constexpr std::uint32_t kMostEntries = (1 << 22) - 1;
  Context& context = command.context;
  const auto size = command.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_CQE);
  const auto flags = command.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_FLAGS);
  if (!context.well()) return EIO;
  if (size == 0 || size > kMostEntries || command.input<std::uint32_t>(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR) >= 8)
    return EINVAL;
  if (command.driver() == Driver::kRxe && flags != 0) return EOPNOTSUPP;

  Cq cq;
  if (const ib_uverbs_attr* descriptor = command.attribute(UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL)) {
    const auto channel = std::ranges::find(context.channels, descriptor->data_s64, &EventFile::reader);
    if (channel == context.channels.end()) return EBADF;
    cq.channel = &*channel;
  }
  cq.handle = command.device.new_handle();
  cq.context = &context;
  cq.user_object = reinterpret_cast<ibv_cq*>(command.input<std::uint64_t>(UVERBS_ATTR_CREATE_CQ_USER_HANDLE));
  cq.driver = command.driver();
  cq.entries = std::bit_ceil(size + 1);
  cq.stamped = (flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION) != 0;
  cq.ignores_overrun = (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) != 0;
  locate_cq_ring(command, cq);
  if (cq.driver == Driver::kRxe) {
    command.driver_reply(rxe_create_cq_resp{{.offset = 0, .size = static_cast<std::uint32_t>(::getpagesize())}});
  } else {
    if (const int error = cq.pin.take(std::uint64_t{cq.entries} * cq.entry_size)) return error;
    cq.take_over();
    command.driver_reply(mlx5_ib_create_cq_resp{.cqn = cq.handle});  // mlx4's is the same.
  }
  command.attribute(UVERBS_ATTR_CREATE_CQ_HANDLE)->data = cq.handle;
  command.output(UVERBS_ATTR_CREATE_CQ_RESP_CQE, cq.entries - 1);
  context.cqs.push_back(std::move(cq));
  return 0;
}

int uverbs::modify_cq(const Command& command) {
  constexpr std::uint16_t kLongestMlx5Period = 4095;
  const auto wanted = command.request<ib_uverbs_ex_modify_cq>();
  Cq* cq = find_object(command.context.cqs, wanted.cq_handle);
  if (const int error = command.refusal(Call::kModifyCq)) return error;
  if (cq == nullptr || wanted.attr_mask != IBV_CQ_ATTR_MODERATE) return EINVAL;
  if (cq->driver == Driver::kMlx5 && wanted.attr.cq_period > kLongestMlx5Period) return EOPNOTSUPP;
  cq->moderation = wanted.attr;
  return 0;
}

int uverbs::destroy_cq(const Command& command) {
  Context& context = command.context;
  const Cq* cq = find_object(context.cqs, command.request<ib_uverbs_destroy_cq>().cq_handle);
  if (cq == nullptr) return EINVAL;
  if (std::ranges::any_of(context.qps,
                          [cq](const Qp& qp) { return qp.completions == cq || qp.send_completions == cq; }))
    return EBUSY;
  stop_watching_polls(cq->user_object);
  // Only events that were read are reported, since the library waits until that many are acknowledged.
  const auto name = reinterpret_cast<std::uintptr_t>(cq->user_object);
  const ib_uverbs_destroy_cq_resp taken{cq->wakeups - (cq->channel != nullptr ? cq->channel->withdraw(name) : 0),
                                        cq->async_events - context.async_events.withdraw(name)};
  if (taken.comp_events_reported != cq->user_object->comp_events_completed ||
      taken.async_events_reported != cq->user_object->async_events_completed)
    abort_on_misuse("a CQ is destroyed with events unacknowledged or acknowledged twice, which would block for ever");
  command.reply(taken);
  erase_object(context.cqs, cq);
  return 0;
}

}  // namespace rocesniff::simnic
