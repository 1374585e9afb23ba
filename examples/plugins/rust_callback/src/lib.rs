//! Logs `loss_gap` after each evaluation: how far its loss lies above the training loss.
//!
//! `cargo build --release` leaves target/release/libloss_gap.so.
mod abi;

use std::ffi::{c_void, CStr, CString};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::ptr::null;

use abi::{Callbacks, Control, Event, Host, Plugin, Status};

fn metric(event: &Event, name: &CStr) -> Option<f64> {
    (0..event.metric_count as usize).find_map(|index| {
        // SAFETY: the host lends metric_count metrics, each with a name, until the handler returns.
        let metric = unsafe { &**event.metrics.add(index) };
        (unsafe { CStr::from_ptr(metric.name) } == name).then_some(metric.value)
    })
}

fn log_gap(host: *const Host, event: &Event) -> Status {
    let Some(eval_loss) = metric(event, c"eval_loss") else {
        return abi::OK;
    };
    let mut loss = 0.0;
    // SAFETY: the table is valid as long as the instance, and this is the training thread.
    match unsafe { ((*host).latest_metric)(host, c"loss".as_ptr(), &mut loss) } {
        abi::OK => unsafe { ((*host).add_metric)(host, c"loss_gap".as_ptr(), eval_loss - loss) },
        abi::NOT_FOUND => abi::OK, // no training loss has been logged yet
        failure => failure,
    }
}

/// A panic must not unwind into the host, so it becomes a status and a message.
unsafe fn guarded(host: *const Host, body: impl FnOnce() -> Status) -> Status {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        let message = format!("it panicked: {}", text.unwrap_or("no message"));
        let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
        ((*host).set_error)(host, message.as_ptr());
        abi::ERROR
    })
}

unsafe extern "C" fn on_evaluate(
    this: *mut c_void,
    event: *const Event,
    _control: *mut Control,
) -> Status {
    let host: *const Host = this.cast(); // a plugin with no create gets the host's table as self
    guarded(host, || log_gap(host, &*event))
}

static CALLBACKS: Callbacks = {
    let mut handlers: [Option<abi::Handler>; abi::EVENT_COUNT] = [None; abi::EVENT_COUNT];
    handlers[abi::EVENT_EVALUATE] = Some(on_evaluate);
    Callbacks {
        struct_size: abi::CALLBACKS_SIZE,
        reserved: 0,
        handlers,
    }
};

static PLUGIN: Plugin = Plugin {
    struct_size: abi::PLUGIN_SIZE,
    abi_major: 1,
    abi_minor: 0,
    required_host_minor: 0,
    id: c"loss_gap".as_ptr(),
    version: c"1.0.0".as_ptr(),
    description: c"Logs the evaluation loss minus the training loss".as_ptr(),
    options: null(),
    provides: null(),
    metrics: null(),
    create: None,
    destroy: None,
    callbacks: &CALLBACKS,
    get_extension: None,
    flags: 0,
};

#[no_mangle]
pub extern "C" fn trainhost_plugin_entry(_host_major: u32, _host_minor: u32) -> *const Plugin {
    &PLUGIN
}
