//! The part of trainhost/plugin.h that this plugin uses. The header is the contract.
#![allow(dead_code)] // the structs are whole, though the plugin reads few of their fields

use std::ffi::{c_char, c_void};
use std::mem::{offset_of, size_of};

pub type Status = i32;
pub const OK: Status = 0;
pub const ERROR: Status = 1;
pub const NOT_FOUND: Status = 3;

pub const EVENT_EVALUATE: usize = 13;
pub const EVENT_COUNT: usize = 18;

type Unused = Option<unsafe extern "C" fn()>;

#[repr(C)]
pub struct Metric {
    pub struct_size: u32,
    pub kind: u32,
    pub name: *const c_char,
    pub value: f64,
    pub histogram: *const c_void,
}

/// The host's structs only grow at their end, so a reader may declare just their first fields.
#[repr(C)]
pub struct Event {
    pub struct_size: u32,
    pub kind: u32,
    pub name: *const c_char,
    pub state: *const c_void,
    pub metrics: *const *const Metric,
    pub metric_count: u64,
}

#[repr(C)]
pub struct Control {
    pub struct_size: u32,
    pub request: u32,
    pub veto: u32,
}

pub type Handler = unsafe extern "C" fn(*mut c_void, *const Event, *mut Control) -> Status;

#[repr(C)]
pub struct Callbacks {
    pub struct_size: u32,
    pub reserved: u32,
    /// Indexed by the event's number.
    pub handlers: [Option<Handler>; EVENT_COUNT],
}

#[repr(C)]
pub struct Host {
    pub struct_size: u32,
    pub abi_major: u32,
    pub abi_minor: u32,
    pub reserved: u32,
    pub host_data: *mut c_void,
    pub version: *const c_char,
    pub instance_name: *const c_char,
    pub state: *const c_void,
    pub get_extension: Unused,
    pub option: Unused,
    pub argument: Unused,
    pub model_config: Unused,
    pub log: Unused,
    pub set_error: unsafe extern "C" fn(*const Host, *const c_char),
    pub request_stop: Unused,
    pub add_metric: unsafe extern "C" fn(*const Host, *const c_char, f64) -> Status,
    pub add_histogram: Unused,
    pub latest_metric: unsafe extern "C" fn(*const Host, *const c_char, *mut f64) -> Status,
}

#[repr(C)]
pub struct Plugin {
    pub struct_size: u32,
    pub abi_major: u32,
    pub abi_minor: u32,
    pub required_host_minor: u32,
    pub id: *const c_char,
    pub version: *const c_char,
    pub description: *const c_char,
    pub options: *const *const c_void,
    pub provides: *const c_char,
    pub metrics: *const c_char,
    pub create: Option<unsafe extern "C" fn(*const Host, *mut *mut c_void) -> Status>,
    pub destroy: Option<unsafe extern "C" fn(*mut c_void)>,
    pub callbacks: *const Callbacks,
    pub get_extension: Option<unsafe extern "C" fn(*const c_char) -> *const c_void>,
    pub flags: u32,
}

// SAFETY: a descriptor points only to constants.
unsafe impl Sync for Plugin {}

/// A struct_size runs to the end of the last field, without the padding that size_of counts.
pub const PLUGIN_SIZE: u32 = (offset_of!(Plugin, flags) + size_of::<u32>()) as u32;
pub const CALLBACKS_SIZE: u32 = size_of::<Callbacks>() as u32;

// What a C compiler makes of the 1.0 header.
const _: () = {
    assert!(offset_of!(Metric, name) == 8);
    assert!(offset_of!(Metric, value) == 16);
    assert!(offset_of!(Event, metrics) == 24);
    assert!(offset_of!(Event, metric_count) == 32);
    assert!(offset_of!(Control, request) == 4);
    assert!(offset_of!(Control, veto) == 8);
    assert!(offset_of!(Host, set_error) == 88);
    assert!(offset_of!(Host, add_metric) == 104);
    assert!(offset_of!(Host, latest_metric) == 120);
    assert!(offset_of!(Plugin, id) == 16);
    assert!(offset_of!(Plugin, create) == 64);
    assert!(offset_of!(Plugin, callbacks) == 80);
    assert!(offset_of!(Plugin, flags) == 96);
    assert!(PLUGIN_SIZE == 100);
    assert!(CALLBACKS_SIZE == 152);
};
