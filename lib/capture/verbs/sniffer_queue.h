#pragma once

#include <memory>

#include "rocesniff/base/mapping.h"
#include "rocesniff/capture/verbs/handles.h"
#include "rocesniff/capture/verbs/receive_ring.h"
#include "rocesniff/capture/verbs/verbs_source.h"

namespace rocesniff::capture::verbs {

// The verbs objects behind one sniffer rule. Its members stand in the order of making, and go in the reverse.
// The capture thread uses ring(), arm() and take_wakeups(); the supervising thread does the rest.
class SnifferQueue {
 public:
  // Thrown when the card has no null MR.
  struct NoNullMr {
    int error;
  };

  // Leaves every request posted, ready for attach(). Throws FailedCall or NoNullMr.
  SnifferQueue(ibv_context* context, const RdmaPort& port, const QueuePlan& plan, Rings rings,
               const BindDropCounter& bind);
  SnifferQueue(const SnifferQueue&) = delete;
  SnifferQueue& operator=(const SnifferQueue&) = delete;
  ~SnifferQueue();

  // Throws FailedCall.
  void attach();
  void detach() { rule_.reset(); }

  ReceiveRing& ring() { return *ring_; }
  // These two return 0 or an errno.
  int arm() { return ring_->access()->arm(unacknowledged_); }
  int take_wakeups();
  int wakeup_fd() const { return channel_->fd; }

  const QueuePlan& plan() const { return plan_; }
  bool direct() const { return direct_; }
  Mapping::Pages pages() const { return pool_.pages(); }
  // Empty unless the QP has a counter of its own.
  const DropReader& own_drop_counter() const { return own_drop_counter_; }

 private:
  void register_pool(int numa_node);
  void create_cq(ibv_context* context);
  void create_qp(bool infiniband);
  void move_qp(ibv_qp_attr attributes, int mask);
  void go_direct(Rings rings);
  void drain_cq();

  QueuePlan plan_;
  int port_;
  Mapping pool_;
  Handle<ibv_pd> pd_;
  Handle<ibv_mr> null_mr_;
  Handle<ibv_mr> pool_mr_;
  Handle<ibv_comp_channel> channel_;
  Handle<ibv_cq_ex> cq_;
  Handle<ibv_qp> qp_;
  DropReader own_drop_counter_;
  std::unique_ptr<ReceiveRing> ring_;
  Handle<ibv_flow> rule_;
  bool direct_ = false;
  unsigned unacknowledged_ = 0;
};

}  // namespace rocesniff::capture::verbs
